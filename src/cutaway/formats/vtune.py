"""VTune's CSV reports: top-down, where depth is indentation, and hotspots."""

from pathlib import Path

from cutaway.formats.importer import Importer, MalformedError, amount
from cutaway.formats.sheet import has_header, number_in, rows_of
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData


def _is_header(names: set[str]) -> bool:
    return names >= {"function stack", "cpu time:self"} or names >= {"function", "cpu time"}


def recognises(start: bytes) -> bool:
    return has_header(start, _is_header)


def read(path: Path, importer: Importer) -> ProfileData:
    thread = importer.thread()
    callers: list[tuple[int, int]] = []
    for line, depth, row in rows_of(path, _is_header):
        importer.run.has_stacks = "function stack" in row
        name = row.get("function stack") or row["function"]
        text = row.get("cpu time:self", row.get("cpu time")) or "0"
        if text.endswith("%"):
            raise MalformedError("it has percentages; export it with `-show-as values`")
        time = amount(number_in(text.removesuffix("s"), line, "," if "," in text else ".") * 1e9)
        while callers and (callers[-1][0] >= depth or not importer.run.has_stacks):
            callers.pop()
        if name == "Total" and not callers and not time:
            continue
        module, file = (_known(row.get(key)) for key in ("module", "source file"))
        stack = importer.node(
            callers[-1][1] if callers else NONE, importer.frame(name, module, file)
        )
        callers.append((depth, stack))
        importer.add(stack, thread, time=time)
    return importer.finish()


def _known(text: str | None) -> str | None:
    return None if text == "[Unknown]" else text
