"""The files of cProfile, profile, yappi, pyinstrument and `profiling.sampling`: no stacks."""

import re
from pathlib import Path
from typing import Any

from cutaway.formats.cycles import cycles_of
from cutaway.formats.importer import Importer, amount
from cutaway.formats.text import content_of
from cutaway.formats.unmarshal import Unmarshaller
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

Key = tuple[str, int, str]

_ROUNDING = 1.000001
_SAMPLED = ("__sampled__",)
_NO_FILE = ("~", "", "<built-in>")
_PROFILE_ROOT = ("profile", 0, "profiler")
"""The `profile` module's stand-in for whatever called the program."""
_OVERCORRECTED = "Some times were below zero, from too large a calibration; they are shown as 0."


def recognises(start: bytes) -> bool:
    """A dictionary whose first key is a tuple of three."""
    return bool(re.match(rb"[{\xfb]([)\xa9]\x03|[(\xa8]\x03\0\0\0)", start))


def _frame(importer: Importer, key: Key) -> int:
    file, line, name = key
    if file in _NO_FILE or (file, line) == _PROFILE_ROOT[:2]:
        return importer.frame(name, "[built-in]")
    return importer.frame(name, file=file, first_line=line)


def read(path: Path, importer: Importer) -> ProfileData:
    entries = Unmarshaller(content_of(path)).read()
    is_sampled = entries.pop(_SAMPLED, False)
    has_calls = not is_sampled and any(entry[1] > 0 for entry in entries.values())
    if entries.pop(_PROFILE_ROOT, None):
        entries = _from_profile_module(entries, importer)
    # pyinstrument has -1 for calls, and counts a recursive call's time once for each level.
    repeated = _recursive_calls(entries) if any(each[1] < 0 for each in entries.values()) else set()
    recursive, total = {callee for _, callee in repeated}, sum(each[2] for each in entries.values())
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
        if key in recursive and whole > total * _ROUNDING:
            values["inclusive_time"] = NONE
        importer.state(
            thread, NONE, function, **values if is_known else dict.fromkeys(values, NONE)
        )
        for caller, numbers in callers.items():
            if isinstance(numbers, tuple):
                values = _values(has_calls, *numbers)
                if (caller, key) in repeated:
                    values["inclusive_time"] = NONE
            else:
                values = {"inclusive_samples" if is_sampled else "calls": amount(numbers)}
            importer.state(
                thread, importer.function_of(_frame(importer, caller)), function, **values
            )
    return importer.finish()


def _from_profile_module(entries: dict[Key, Any], importer: Importer) -> dict[Key, Any]:
    cleaned = {}
    for key, (outermost, calls, own, whole, callers) in entries.items():
        if own < 0 or whole < 0:
            importer.warn(_OVERCORRECTED)
        callers = {caller: count for caller, count in callers.items() if caller != _PROFILE_ROOT}
        cleaned[key] = outermost, calls, max(own, 0), max(own, whole, 0), callers
    return cleaned


def _recursive_calls(entries: dict[Key, Any]) -> set[tuple[Key, Key]]:
    calls = [(caller, key) for key, entry in entries.items() for caller in entry[4]]
    cycle = cycles_of(entries, calls)
    return {(caller, callee) for caller, callee in calls if cycle.get(caller) == cycle[callee]}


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
