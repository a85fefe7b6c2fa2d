"""Folded stacks: a line for each stack, as `outer;inner count`."""

import re
from functools import cache
from pathlib import Path, PurePath

import numpy as np

from cutaway.model.builder import CodeBuilder
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Kind, Processes, Profile, Role, Samples, Stacks, Threads
from cutaway.model.run import Run
from cutaway.model.table import NONE
from cutaway.model.text import storable

DEEPEST_STACK = 100_000
LARGEST_TOTAL = 2**62

_COUNT = re.compile(r"(\d{1,19})(?:\.0*)?", re.ASCII)
_WITH_PLACE = re.compile(r"(?P<name>.+?) \((?P<file>[^()]+?):(?P<line>\d{1,9})\)")
_MODULE_OF_SUFFIX = {"_[k]": "[kernel]", "_[j]": "[generated code]", "_[i]": None, "_[w]": None}


def _split(line: str) -> tuple[str, int] | None:
    words = line.rsplit(None, 1)
    count = _COUNT.fullmatch(words[-1]) if len(words) == 2 else None
    return (words[0], int(count[1])) if count else None


def _is_blank(line: str) -> bool:
    return not line.strip() or (line.startswith("#") and not (";" in line and _split(line)))


def recognises(start: bytes) -> bool:
    lines = start.decode("utf-8-sig", errors="replace").splitlines()
    return b"\0" not in start and any(
        _split(line) or (len(line) > 4096 and ";" in line) for line in lines if not _is_blank(line)
    )


def _add_frame(code: CodeBuilder, text: str) -> int:
    module = _MODULE_OF_SUFFIX.get(text[-4:])
    name = text[:-4] if text[-4:] in _MODULE_OF_SUFFIX else text
    kind, source, line = Kind.OTHER, NONE, NONE
    if place := _WITH_PLACE.fullmatch(name):
        name, module, line = place["name"], PurePath(place["file"]).name, int(place["line"])
        source = code.sources.add(path=place["file"])
        if module.endswith(".py"):
            kind, module = Kind.PYTHON, module.removesuffix(".py")
    elif "`" in name[1:-1]:
        module, name = name.split("`", 1)
    module = module or "[unknown]"
    function = code.functions.add(
        name=name or "[unknown]",
        module=code.modules.add(name=module, package=module),
        kind=kind.value,
        role=Role.USER.value,
        source=source,
    )
    return code.frames.add(function=function, source=source, line=line)


def read(path: Path) -> Profile:
    code = CodeBuilder()
    frame_of = cache(lambda text: _add_frame(code, text.strip()))
    nodes: dict[tuple[int, int], int] = {}
    counts: dict[int, int] = {}
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        for number, line in enumerate(file, 1):
            if _is_blank(line):
                continue
            if not (parts := _split(line)):
                raise CutawayError(
                    f"{path}, line {number}: folded stacks are `outer;inner COUNT`, with a whole "
                    f"number last, but found {line.strip()[-60:]!r}"
                )
            if parts[0].count(";") >= DEEPEST_STACK:
                raise CutawayError(
                    f"{path}, line {number}: a stack may have {DEEPEST_STACK:,} frames at most"
                )
            node = NONE
            for text in parts[0].strip().strip(";").split(";"):
                node = nodes.setdefault((node, frame_of(text)), len(nodes))
            counts[node] = counts.get(node, 0) + parts[1]
    if sum(counts.values()) >= LARGEST_TOTAL:
        raise CutawayError(f"{path}: the counts add up to more than 2^62; scale them down")
    parent, frame = np.array(list(nodes)).reshape(-1, 2).T
    return Profile(
        Run(),
        Processes.of(name=[storable(path.name)]),
        Threads.of(process=[0]),
        stacks=Stacks.of(parent=parent, frame=frame),
        samples=Samples.of(
            stack=list(counts), samples=list(counts.values()), thread=np.zeros(len(counts))
        ),
        **code.finish(),
    )
