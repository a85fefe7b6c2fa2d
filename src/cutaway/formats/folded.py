"""Folded stacks: a line for each stack, as `outer;inner count`."""

import re
from decimal import Decimal
from functools import cache
from pathlib import Path

from cutaway.formats.importer import DEEPEST_STACK, LARGEST_TOTAL, Importer, MalformedError, amount
from cutaway.formats.sheet import is_total_label
from cutaway.formats.text import lines_of, start_of
from cutaway.model.profile import ProfileData

Row = tuple[str, int | Decimal]

_COUNT = re.compile(r"\d{1,19}(?:\.\d{0,30})?(?:[eE][-+]?\d{1,2})?|\.\d{1,30}", re.ASCII)
_ENDS_WITH_COUNT = re.compile(r"\s\d+(?:\.\d*)?$")
_PARTS = {"thousandths": 10**3, "millionths": 10**6, "billionths": 10**9}
_WITH_PLACE = re.compile(r"(?P<name>.+?) \((?P<file>[^()]+?):(?P<line>\d{1,9})\)")
_PLACE_AROUND = re.compile(
    r"(?P<file>(?:[A-Za-z]:)?[^:]+\.py|<[^:]+>):(?P<name>[^:]+):(?P<line>\d{1,9})"
)
_MODULE_OF_SUFFIX = {"_[k]": "[kernel]", "_[j]": "[generated code]", "_[i]": None, "_[w]": None}


def _split(line: str) -> Row | None:
    words = line.rsplit(None, 1)
    if len(words) == 1 and line[0] == " ":  # Samples in which py-spy found no frame.
        words.insert(0, "")
    if len(words) != 2:
        return None
    stack, count = words
    if count.isdecimal() and len(count) < 20:
        return stack, int(count)
    return (stack, Decimal(count)) if _COUNT.fullmatch(count) else None


def _is_blank(line: str) -> bool:
    return not line.strip() or (line.startswith("#") and not (";" in line and _split(line)))


def recognises(start: bytes) -> bool:
    lines = start_of(start).splitlines()
    return not start.lstrip().startswith((b"<?xml", b"<svg", b"<!")) and any(
        _split(line) or (len(line) > 4096 and ";" in line) for line in lines if not _is_blank(line)
    )


def add_frame(importer: Importer, text: str) -> int:
    module = _MODULE_OF_SUFFIX.get(text[-4:])
    name = text[:-4] if text[-4:] in _MODULE_OF_SUFFIX else text
    if place := _WITH_PLACE.fullmatch(name) or _PLACE_AROUND.fullmatch(name):
        return importer.frame(place["name"], file=place["file"], line=int(place["line"]))
    if "`" in name[1:-1]:
        module, name = name.split("`", 1)
    return importer.frame(name, module)


def read(path: Path, importer: Importer) -> ProfileData:
    frame_of = cache(lambda text: add_frame(importer, text.strip()))
    stacks, counts = list[int](), list[int | Decimal]()
    has_two_counts, labelled = True, []
    for number, line in lines_of(path):
        if _is_blank(line):
            continue
        if not (parts := _split(line)):
            raise MalformedError(
                f"line {number} should be `outer;inner COUNT`, with a number last, but "
                f"ends {line.strip()[-60:]!r}"
            )
        text = parts[0].strip()
        if ";" not in text and is_total_label(text) and not text.islower():
            labelled.append((text, parts[1]))
            continue
        has_two_counts = has_two_counts and bool(_ENDS_WITH_COUNT.search(text[-64:]))
        stacks.append(importer.stack(map(frame_of, text.strip(";").split(";", DEEPEST_STACK))))
        counts.append(parts[1])
    if has_two_counts and counts:
        raise MalformedError(
            "every line has two counts, as a comparison does; give the two profiles to "
            "`cutaway diff`"
        )
    total = sum(counts)
    for text, count in labelled:
        if count != total:  # So it is a function of that name.
            stacks.append(importer.stack([frame_of(text)]))
            counts.append(count)
    _add_counts(importer, stacks, counts)
    return importer.finish()


def _add_counts(importer: Importer, stacks: list[int], counts: list[int | Decimal]) -> None:
    thread = importer.thread()
    fractions = {count % 1 for count in set(counts) if count < LARGEST_TOTAL} - {0}
    if not fractions:
        for stack, count in zip(stacks, counts, strict=True):
            importer.add(stack, thread, amount(int(count)))
        return
    exact = (name for name, scale in _PARTS.items() if not any(f * scale % 1 for f in fractions))
    part = next(exact, "millionths" if sum(counts) > 10**6 else "billionths")
    event = importer.event(f"weight_{part}")
    for stack, count in zip(stacks, counts, strict=True):
        importer.add(stack, thread, event=event, events=amount(round(count * _PARTS[part])))
    importer.warn(f"The weights have fractions, and are shown in {part}: {sum(counts)} in all.")
