"""Folded stacks: a line for each stack, as `outer;inner count`."""

import re
from functools import cache
from pathlib import Path

from cutaway.formats.importer import DEEPEST_STACK, Importer, MalformedError
from cutaway.formats.text import lines_of, start_of
from cutaway.model.profile import ProfileData

_COUNT = re.compile(r"(\d{1,19})(?:\.0*)?", re.ASCII)
_WITH_PLACE = re.compile(r"(?P<name>.+?) \((?P<file>[^()]+?):(?P<line>\d{1,9})\)")
_PLACE_AROUND = re.compile(r"(?P<file>[^:]+\.py|<[^:]+>):(?P<name>[^:]+):(?P<line>\d{1,9})")
_MODULE_OF_SUFFIX = {"_[k]": "[kernel]", "_[j]": "[generated code]", "_[i]": None, "_[w]": None}


def _split(line: str) -> tuple[str, int] | None:
    words = line.rsplit(None, 1)
    if len(words) == 1 and line[0] == " ":  # Samples in which py-spy found no frame.
        words.insert(0, "")
    count = _COUNT.fullmatch(words[-1]) if len(words) == 2 else None
    return (words[0], int(count[1])) if count else None


def _is_blank(line: str) -> bool:
    return not line.strip() or (line.startswith("#") and not (";" in line and _split(line)))


def recognises(start: bytes) -> bool:
    lines = start_of(start).splitlines()
    return not start.lstrip().startswith((b"<?xml", b"<svg", b"<!")) and any(
        _split(line) or (len(line) > 4096 and ";" in line) for line in lines if not _is_blank(line)
    )


def _add_frame(importer: Importer, text: str) -> int:
    module = _MODULE_OF_SUFFIX.get(text[-4:])
    name = text[:-4] if text[-4:] in _MODULE_OF_SUFFIX else text
    if place := _WITH_PLACE.fullmatch(name) or _PLACE_AROUND.fullmatch(name):
        return importer.frame(place["name"], file=place["file"], line=int(place["line"]))
    if "`" in name[1:-1]:
        module, name = name.split("`", 1)
    return importer.frame(name, module)


def read(path: Path, importer: Importer) -> ProfileData:
    frame_of, thread = cache(lambda text: _add_frame(importer, text.strip())), importer.thread()
    for number, line in lines_of(path):
        if _is_blank(line):
            continue
        if not (parts := _split(line)):
            raise MalformedError(
                f"line {number} should be `outer;inner COUNT`, with a whole number last, but "
                f"ends {line.strip()[-60:]!r}"
            )
        stack = importer.stack(map(frame_of, parts[0].strip().strip(";").split(";", DEEPEST_STACK)))
        importer.add(stack, thread, parts[1])
    return importer.finish()
