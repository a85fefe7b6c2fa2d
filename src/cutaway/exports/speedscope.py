"""speedscope's JSON: a sampled profile for each thread, weighed by the ranking measure."""

import json
import re
from typing import IO, Any

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.model.columnar import NONE, rows_by
from cutaway.model.methods import SAMPLES
from cutaway.model.units import Unit
from cutaway.query.selection import Selection
from cutaway.tables.cells import function_cells

IS_GZIPPED = False


def recognises(start: bytes, is_whole: bool) -> bool:
    return bool(re.match(rb"(?s)\{.*speedscope\.app/file-format", start))


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, measures = selection.profile, selection.measures
    costs = costs_of(selection, in_order=True)
    used = np.unique(profile.frames.function[costs.frame])
    labels, cells = np.searchsorted(used, profile.frames.function), function_cells(profile, used)
    frames = [
        {"name": name} | ({"file": path} if path else {}) | ({} if line == NONE else {"line": line})
        for name, path, line in zip(
            cells["function_name"],
            cells["source_file"],
            cells["function_line_number"].tolist(),
            strict=True,
        )
    ]
    unit = measures[0].unit
    profiles = []
    for thread, rows in rows_by(costs.thread).items():
        node = costs.node[rows]
        starts = np.flatnonzero(np.diff(node, prepend=NONE))
        values = np.add.reduceat(costs.values[rows], starts)
        entry: dict[str, Any] = {
            "type": "sampled",
            "name": _name(selection, thread),
            "unit": unit.value if unit in (Unit.NANOSECONDS, Unit.BYTES) else "none",
            "startValue": 0,
            "endValue": int(values[:, 0].sum()),
            "samples": [path[::-1] for path in costs._replace(node=node[starts]).paths(labels)],
            "weights": values[:, 0].tolist(),
        }
        if SAMPLES in measures:  # speedscope passes over this; Cutaway reads it back.
            entry["sampleCounts"] = values[:, measures.index(SAMPLES)].tolist()
        profiles.append(entry)
    content = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "cutaway",
        "name": " ".join(profile.run.command),
        "profiles": sorted(profiles, key=lambda each: -each["endValue"]),
        "shared": {"frames": frames},
    }
    file.write(json.dumps(content, separators=(",", ":")).encode())


def _name(selection: Selection, thread: int) -> str:
    threads = selection.profile.threads
    pid, tid = selection.profile.processes.pid[threads.process[thread]], threads.tid[thread]
    if tid == NONE:
        return str(
            threads.name[thread] or selection.profile.processes.name[threads.process[thread]]
        )
    name = f'Thread {tid} "{threads.name[thread]}"'
    return name if pid == NONE else f"Process {pid} {name}"
