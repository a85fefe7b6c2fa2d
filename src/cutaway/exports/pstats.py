"""The file of cProfile, for `pstats`, SnakeViz and the like."""

import marshal
from collections import Counter
from typing import IO, Any

import numpy as np

from cutaway.model.table import NONE
from cutaway.model.units import Unit
from cutaway.views.caller_callee import all_pairs
from cutaway.views.cells import Cells, sum_functions
from cutaway.views.selection import Selection


def write(selection: Selection, file: IO[bytes]) -> None:
    measure = selection.measures[0]
    scale = 1e9 if measure.unit == Unit.NANOSECONDS else 1
    if scale == 1:
        selection.warnings.append(f"What pstats calls seconds are {measure.name} in this file.")

    def numbers(cells: Cells) -> list[tuple[int, int, float, float]]:
        """All calls, outermost calls, own time and whole time. Samples count no calls."""
        own, whole = (
            np.maximum(cells[f"{scope}_{measure.name}"], 0) for scope in ("exclusive", "inclusive")
        )
        outermost = calls = np.maximum(cells.get("calls", own * 0), 0)
        if (average := cells.get(f"avg_inclusive_{measure.name}")) is not None:
            counted = np.clip(whole // np.maximum(average, 1), 1, None)
            outermost = np.where(average > 0, np.minimum(counted, calls), calls)
        columns = (calls, outermost, own / scale, whole / scale)
        return list(zip(*(column.tolist() for column in columns), strict=True))

    node, cells = sum_functions(selection)
    keys, uses = {}, Counter[tuple[str, int, str]]()
    for function, path, module, line, name in zip(
        selection.function[node].tolist(),
        cells["source_file"],
        cells["module_name"],
        cells["function_line_number"].tolist(),
        cells["function_name"],
        strict=True,
    ):
        key = (path or module, 0 if line == NONE else line, name)
        uses[key] += 1
        keys[function] = key if uses[key] == 1 else (*key[:2], f"{name} #{uses[key]}")
    entries: dict[tuple[str, int, str], Any] = {
        key: (outermost, calls, own, whole, {})
        for key, (calls, outermost, own, whole) in zip(keys.values(), numbers(cells), strict=True)
    }
    pairs = all_pairs(selection)
    for caller, callee, row in zip(pairs["caller"], pairs["callee"], numbers(pairs), strict=True):
        entries[keys[callee]][4][keys[caller]] = row
    file.write(marshal.dumps(entries))
