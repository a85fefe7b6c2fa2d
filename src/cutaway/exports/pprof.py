"""pprof's gzipped protobuf, with every measure, and threads as labels."""

import gzip
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.formats import reader
from cutaway.formats.pprof_schema import ProfileMessage
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.query.selection import Selection

IS_GZIPPED = True
# The names under which pprof's own options know these.
_TYPES = {
    "blocked_time": "delay",
    "bytes": "alloc_space",
    "allocations": "alloc_objects",
    "live_bytes_at_end": "inuse_space",
}


def recognises(start: bytes, is_whole: bool) -> bool:
    return reader("pprof").recognises(start)


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, costs, texts = selection.profile, costs_of(selection), {"": 0}

    def text(value: str | None) -> int:
        return texts.setdefault(value or "", len(texts))

    run = profile.run
    message = ProfileMessage(
        time_nanos=round((run.started_at or 0) * 1e9), duration_nanos=run.wall_time or 0
    )
    for measure in selection.measures:
        name = selection.method.name if measure.name == "time" else measure.name
        name = _TYPES.get(name, name).removesuffix("_events")
        message.sample_type.add(type=text(name), unit=text(measure.unit.value))
    message.default_sample_type = message.sample_type[0].type
    _add_code(message, profile, np.unique(costs.frame), text)
    labels = {thread: _labels(profile, thread, text) for thread in set(costs.thread.tolist())}
    for path, values, thread in zip(
        costs.paths(np.arange(len(profile.frames)) + 1),
        costs.values.tolist(),
        costs.thread.tolist(),
        strict=True,
    ):
        message.sample.add(location_id=path, value=values, label=labels[thread])
    message.string_table.extend(each.encode() for each in texts)
    file.write(gzip.compress(message.SerializeToString(), 6, mtime=0))


def _labels(profile: ProfileData, thread: int, text: Callable[[str], int]) -> list[dict[str, int]]:
    threads, process = profile.threads, profile.threads.process[thread]
    names = {"process": profile.processes.name[process], "thread": threads.name[thread]}
    numbers = {"pid": int(profile.processes.pid[process]), "tid": int(threads.tid[thread])}
    return [{"key": text(key), "str": text(name)} for key, name in names.items() if name] + [
        {"key": text(key), "num": number} for key, number in numbers.items() if number > 0
    ]


def _add_code(message: Any, profile: ProfileData, used: Array, text: Callable[[str], int]) -> None:
    frames, functions, modules = profile.frames, profile.functions, profile.modules
    # These keep pprof from looking for the binaries.
    complete = dict.fromkeys(
        ("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"), True
    )
    for module in np.unique(functions.module[frames.function[used]]).tolist():
        name = modules.path[module] or modules.name[module]
        message.mapping.add(id=module + 1, filename=text(name), **complete)
    ids: dict[tuple[int, int], int] = {}
    for frame in used.tolist():
        function, source = int(frames.function[frame]), int(frames.source[frame])
        source = int(functions.source[function]) if source == NONE else source
        if (function, source) not in ids:
            ids[function, source] = message.function.add(
                id=len(ids) + 1,
                name=text(functions.name[function]),
                filename=text("" if source == NONE else profile.sources.path[source]),
                start_line=max(int(functions.first_line[function]), 0),
            ).id
        message.location.add(
            id=frame + 1,
            mapping_id=int(functions.module[function]) + 1,
            address=max(int(frames.address[frame]), 0),
            line=[{"function_id": ids[function, source], "line": max(int(frames.line[frame]), 0)}],
        )
