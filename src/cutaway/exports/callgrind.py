"""Callgrind's text, for KCachegrind and callgrind_annotate."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup, rows_by
from cutaway.model.methods import Measure
from cutaway.model.text import printable
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, function_cells
from cutaway.views.lines import line_rows

IS_GZIPPED = False


class _Names:
    """A name is spelled out once, and then given by its number."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], int] = {}

    def __call__(self, kind: str, name: str | None) -> str:
        key = kind, printable(name or "").strip() or "???"
        if key in self._numbers:
            return f"({self._numbers[key]})"
        self._numbers[key] = len(self._numbers) + 1
        return f"({len(self._numbers)}) {key[1]}"


def recognises(start: bytes, is_whole: bool) -> bool:
    return start.startswith(b"# callgrind format")


def write(selection: Selection, file: IO[bytes]) -> None:
    file.writelines(f"{line}\n".encode() for line in _lines(selection))


def _amounts(cells: Cells, scope: str, measures: list[Measure]) -> list[str]:
    columns = [np.maximum(cells[each.column(scope)], 0).tolist() for each in measures]
    return [" ".join(map(str, row)) for row in zip(*columns, strict=True)]


def _lines(selection: Selection) -> Iterator[str]:
    profile, name = selection.profile, _Names()
    kept = [
        at for at, each in enumerate(selection.measures) if each.scope == "both" or each.is_choice
    ]
    measures = [selection.measures[at] for at in kept]
    totals = " ".join(map(str, selection.totals[kept].tolist()))
    yield from ("# callgrind format", "version: 1", "creator: cutaway")
    yield f"cmd: {printable(' '.join(profile.run.command))}"
    events = " ".join(each.name.removesuffix("_events") for each in measures)
    yield f"positions: line\nevents: {events}"
    yield f"summary: {totals}"
    node, lines = line_rows(selection)
    pairs = call_graph(selection).pairs(by_line=True)
    own, in_calls = _amounts(lines, "exclusive", measures), _amounts(pairs, "inclusive", measures)
    # Readers pass over a call that was never made, and samples do not count calls.
    calls = np.maximum(pairs.get("calls", np.ones(len(in_calls), int)), 1)
    code = function_cells(profile, np.arange(len(profile.functions)))
    module = np.where(code["module_path"].astype(bool), code["module_path"], code["module_name"])
    path, first_line = code["source_file"], np.maximum(code["function_line_number"], 0)
    lines_of, calls_of = rows_by(selection.function[node]), rows_by(pairs["caller"])
    site_path = lookup(profile.sources.path, lookup(profile.frames.source, pairs["site"]))
    site_line = lookup(profile.frames.line, pairs["site"])
    nothing: Array = np.zeros(0, int)
    for function in sorted(lines_of.keys() | calls_of.keys()):
        yield f"\nob={name('ob', module[function])}\nfl={name('fl', path[function])}"
        yield f"fn={name('fn', code['function_name'][function])}"
        current = path[function]
        rows = [(lines["source_file"][row], row, NONE) for row in lines_of.get(function, nothing)]
        rows += [(site_path[pair], NONE, pair) for pair in calls_of.get(function, nothing)]
        for where, row, pair in rows:
            if (where := where or path[function]) != current:
                yield f"fi={name('fl', current := where)}"
            if pair == NONE:
                yield f"{max(lines['line_number'][row], 0)} {own[row]}"
                continue
            callee = pairs["callee"][pair]
            yield f"cob={name('ob', module[callee])}\ncfi={name('fl', path[callee])}"
            yield f"cfn={name('fn', code['function_name'][callee])}"
            yield f"calls={calls[pair]} {first_line[callee]}"
            yield f"{max(site_line[pair], 0)} {in_calls[pair]}"
    yield f"\ntotals: {totals}"
