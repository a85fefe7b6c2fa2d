"""The files of cProfile, profile, yappi and `profiling.sampling`: calls, but no stacks."""

import re
from pathlib import Path
from typing import Any

from cutaway.formats.importer import Importer, amount
from cutaway.formats.text import content_of
from cutaway.formats.unmarshal import Unmarshaller
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

_SAMPLED = ("__sampled__",)


def recognises(start: bytes) -> bool:
    """A dictionary whose first key is a tuple of three."""
    return bool(re.match(rb"[{\xfb]([)\xa9]\x03|[(\xa8]\x03\0\0\0)", start))


def _frame(importer: Importer, key: tuple[str, int, str]) -> int:
    file, line, name = key
    if file == "~":
        return importer.frame(name, "[built-in]")
    return importer.frame(name, file=file, first_line=line)


def read(path: Path, importer: Importer) -> ProfileData:
    entries = Unmarshaller(content_of(path)).read()
    is_sampled = entries.pop(_SAMPLED, False)
    has_calls = not is_sampled and any(entry[1] for entry in entries.values())
    importer.run.has_stacks, thread = False, importer.thread()
    for key, (outermost, calls, own, whole, callers) in entries.items():
        frame = _frame(importer, key)
        stack, function = importer.node(NONE, frame), importer.function_of(frame)
        values = _values(has_calls, calls, outermost, own, whole)
        if has_calls:
            importer.add_calls(stack, thread, calls=amount(calls), elapsed_time=amount(own * 1e9))
        else:
            importer.add(
                stack, thread, amount(outermost) if is_sampled else NONE, amount(own * 1e9)
            )
        # The sampler counts a recursive function's stacks once for each of its frames.
        values |= {"inclusive_samples": amount(calls)} if is_sampled else {}
        is_known = not (is_sampled and key in callers)
        importer.state(
            thread, NONE, function, **values if is_known else dict.fromkeys(values, NONE)
        )
        for caller, numbers in callers.items():
            if isinstance(numbers, tuple):
                values = _values(has_calls, *numbers)
            else:
                values = {"inclusive_samples" if is_sampled else "calls": amount(numbers)}
            importer.state(
                thread, importer.function_of(_frame(importer, caller)), function, **values
            )
    return importer.finish()


def _values(has_calls: bool, calls: Any, outermost: Any, own: Any, whole: Any) -> dict[str, int]:
    own, whole = amount(own * 1e9), amount(whole * 1e9)
    if not has_calls:
        return {"exclusive_time": own, "inclusive_time": whole}
    return {
        "calls": amount(calls),
        "exclusive_elapsed_time": own,
        "inclusive_elapsed_time": whole,
        "avg_exclusive_elapsed_time": own // amount(calls) if amount(calls) else NONE,
        "avg_inclusive_elapsed_time": whole // amount(outermost) if amount(outermost) else NONE,
    }
