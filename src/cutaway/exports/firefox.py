"""The Firefox Profiler's processed format. It upgrades older versions by itself."""

import gzip
import json
import re
from typing import IO, Any

import numpy as np

from cutaway.exports.costs import Costs, costs_of
from cutaway.model.columnar import NONE, Array, lookup, rows_by
from cutaway.model.methods import SAMPLES
from cutaway.model.profile import Kind, ProfileData
from cutaway.model.units import Unit
from cutaway.query.selection import Selection

IS_GZIPPED = True
_VERSIONS = {"version": 27, "preprocessedProfileVersion": 47}
_CATEGORIES = {Kind.OTHER: "grey", Kind.PYTHON: "blue", Kind.NATIVE: "orange", Kind.MARKER: "green"}
_MILLISECOND = 1e6

Json = dict[str, Any]


def _table(length: int, **columns: Any) -> Json:
    """A column that is not an array has one value throughout. NONE in an array becomes null."""
    return {"length": length} | {
        name: [None if each == NONE else each for each in values.tolist()]
        if isinstance(values, np.ndarray)
        else [values] * length
        for name, values in columns.items()
    }


def recognises(start: bytes, is_whole: bool) -> bool:
    return bool(re.match(rb'\{"meta":.*"preprocessedProfileVersion"', start))


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, measures = selection.profile, selection.measures
    costs, run = costs_of(selection, in_order=True), profile.run
    if selection.has_even_samples and run.period:
        weight_type, weight = "samples", costs.values[:, measures.index(SAMPLES)]
    elif measures[0].unit == Unit.NANOSECONDS:
        weight_type, weight = "tracing-ms", costs.values[:, 0] / _MILLISECOND
    else:
        weight_type = "bytes" if measures[0].unit == Unit.BYTES else "samples"
        weight = costs.values[:, 0]
    meta = _VERSIONS | {
        "product": " ".join(run.command) or "Cutaway",
        "interval": (run.period or _MILLISECOND) / _MILLISECOND,
        "startTime": (run.started_at or 0) * 1000,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": True,
        "markerSchema": [],
        "categories": [
            {"name": kind.title(), "color": colour, "subcategories": ["Other"]}
            for kind, colour in _CATEGORIES.items()
        ],
    }
    threads = [
        _thread(profile, costs, thread, rows, weight[rows], weight_type)
        for thread, rows in rows_by(costs.thread).items()
    ]
    content = {"meta": meta, "libs": [], "pages": [], "threads": threads}
    file.write(gzip.compress(json.dumps(content, separators=(",", ":")).encode(), 6, mtime=0))


def _thread(
    profile: ProfileData, costs: Costs, thread: int, rows: Array, weight: Array, weight_type: str
) -> Json:
    threads, marks, node, time = profile.threads, profile.marks, costs.node[rows], costs.timestamp
    is_used = costs.tree.leading_to(node)
    tree, new = costs.tree.pruned(is_used)
    own_marks = np.flatnonzero(marks.thread == thread)
    process, pid = threads.process[thread], profile.processes.pid[threads.process[thread]]
    places = {name: at for at, name in enumerate(dict.fromkeys(marks.name[own_marks]))}
    return {
        "name": threads.name[thread] or profile.processes.name[process],
        "processName": profile.processes.name[process],
        "processType": "default",
        # An exec or another host can bring the same ids again.
        "pid": f"{max(pid, 0)}.{process}",
        "tid": f"{max(threads.tid[thread], 0)}.{thread}",
        "isMainThread": bool(threads.tid[thread] == pid),
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "samples": {"weightType": weight_type}
        | _table(
            len(rows),
            stack=new[node],
            time=time[rows] / _MILLISECOND if time[0] != NONE else np.arange(len(rows)),
            weight=weight,
        ),
        "markers": _table(
            len(own_marks),
            name=np.array([places[name] for name in marks.name[own_marks]]),
            startTime=marks.timestamp[own_marks] / _MILLISECOND,
            endTime=None,
            phase=0,
            category=0,
            data=None,
        ),
    } | _code(profile, tree.parent, costs.frame[is_used], places)


def _code(profile: ProfileData, parent: Array, frame: Array, texts: dict[str, int]) -> Json:
    def text(values: Array) -> Array:
        return np.array([NONE if v is None else texts.setdefault(v, len(texts)) for v in values])

    frames, frame = np.unique(frame, return_inverse=True)
    functions, function = np.unique(profile.frames.function[frames], return_inverse=True)
    modules, module = np.unique(profile.functions.module[functions], return_inverse=True)
    kind = profile.functions.kind[functions]
    category = np.array([list(_CATEGORIES).index(each) for each in kind])[function]
    return {
        "stackTable": _table(
            len(frame), frame=frame, prefix=parent, category=category[frame], subcategory=0
        ),
        "frameTable": _table(
            len(frames),
            func=function,
            line=profile.frames.line[frames],
            category=category,
            subcategory=0,
            address=NONE,
            inlineDepth=0,
            **dict.fromkeys(("nativeSymbol", "innerWindowID", "implementation", "column")),
        ),
        "funcTable": _table(
            len(functions),
            name=text(profile.functions.name[functions]),
            resource=module,
            fileName=text(lookup(profile.sources.path, profile.functions.source[functions])),
            lineNumber=profile.functions.first_line[functions],
            columnNumber=None,
            isJS=kind == Kind.PYTHON,
            relevantForJS=False,
        ),
        "resourceTable": _table(
            len(modules), name=text(profile.modules.name[modules]), type=0, lib=None, host=None
        ),
        "nativeSymbols": _table(0, libIndex=0, address=0, name=0, functionSize=0),
        "stringArray": list(texts),
    }
