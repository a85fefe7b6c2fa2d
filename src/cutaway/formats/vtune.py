"""VTune's CSV reports: top-down, where depth is indentation, and hotspots."""

from pathlib import Path

from cutaway.formats.importer import Importer, MalformedError, amount
from cutaway.formats.sheet import (
    Line,
    has_header,
    no_caller_above,
    number_in,
    rows_of,
    without_totals,
)
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

_TREE = "function stack"


def _is_header(names: set[str]) -> bool:
    return names >= {_TREE, "cpu time:self"} or names >= {"function", "cpu time"}


def recognises(start: bytes) -> bool:
    return has_header(start, _is_header)


def _seconds_in(line: Line) -> float:
    text = line.row.get("cpu time:self", line.row.get("cpu time")) or "0"
    if text.endswith("%"):
        raise MalformedError("it has percentages; export it with `-show-as values`")
    return number_in(text.removesuffix("s"), line.number, "," if "," in text else ".")


def _is_root(line: Line, title: str) -> bool:
    """VTune puts one above all threads."""
    is_named_so = line.row[title].lower() == "total" and not _known(line.row.get("module"))
    return is_named_so and not _seconds_in(line)


def read(path: Path, importer: Importer) -> ProfileData:
    lines = list(rows_of(path, _is_header, indented=_TREE))
    is_tree = bool(lines) and _TREE in lines[0].row
    title = _TREE if is_tree else "function"
    lines = without_totals(lines, title, ["module"], _seconds_in, importer.warn)
    outermost = min((line.indentation for line in lines), default=0)
    lines = [line for line in lines if line.indentation > outermost or not _is_root(line, title)]
    depths = sorted({line.indentation for line in lines}) if is_tree else []
    level_of = {depth: level for level, depth in enumerate(depths)}
    importer.run.has_stacks = len(depths) > 1 or (is_tree and len(lines) == 1)
    if is_tree and not importer.run.has_stacks:
        importer.warn("No row is indented under another, so the file has no stacks.")
    thread, callers = importer.thread(), list[int]()
    for line in lines:
        level = level_of.get(line.indentation, 0)
        if level > len(callers):
            raise no_caller_above(line.number)
        module, file = (_known(line.row.get(key)) for key in ("module", "source file"))
        frame = importer.frame(line.row[title], module, file)
        callers[level:] = [importer.node(callers[level - 1] if level else NONE, frame)]
        importer.add(callers[level], thread, time=amount(_seconds_in(line) * 1e9))
    return importer.finish()


def _known(text: str | None) -> str | None:
    return None if (text or "").lower() == "[unknown]" else text
