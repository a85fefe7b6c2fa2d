"""pprof's gzipped protobuf, with every measure, and threads as labels."""

import gzip
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.exports.naming import Code, Owner, code_of, owner_of, sample_type
from cutaway.formats import reader
from cutaway.formats.pprof_schema import ProfileMessage
from cutaway.model.columnar import Array
from cutaway.model.profile import ProfileData
from cutaway.query.selection import Selection

IS_GZIPPED = True
_SIZES = ("bytes", "request", "alignment")
"""pprof takes these labels for numbers."""


def recognises(start: bytes, is_whole: bool) -> bool:
    return reader("pprof").recognises(start)


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, costs, texts = selection.profile, costs_of(selection, by_owner=True), {"": 0}

    def text(value: str | None) -> int:
        return texts.setdefault(value or "", len(texts))

    run = profile.run
    message = ProfileMessage(
        time_nanos=round((run.started_at or 0) * 1e9), duration_nanos=run.wall_time or 0
    )
    for measure in selection.measures:
        name = sample_type(selection.method, measure)
        message.sample_type.add(type=text(name), unit=text(measure.unit.value))
    message.default_sample_type = message.sample_type[0].type
    _add_code(message, profile, np.unique(costs.frame), text)
    labels = {each: _labels(owner_of(profile, each), text) for each in set(costs.context.tolist())}
    for path, values, context in zip(
        costs.paths(np.arange(len(profile.frames)) + 1),
        costs.values.tolist(),
        costs.context.tolist(),
        strict=True,
    ):
        message.sample.add(location_id=path, value=values, label=labels[context])
    message.string_table.extend(each.encode() for each in texts)
    file.write(gzip.compress(message.SerializeToString(), 6, mtime=0))


def _labels(owner: Owner, text: Callable[[str], int]) -> list[dict[str, int]]:
    own = owner.labels
    names = {
        "process": owner.process,
        "thread": owner.thread,
        "task": owner.task,
        "span": owner.span,
    }
    numbers = {"pid": owner.pid, "tid": owner.tid}
    numbers |= {key: int(own[key]) for key in _SIZES if re.fullmatch(r"\d{1,18}", own.get(key, ""))}
    names |= {key: value for key, value in own.items() if key not in _SIZES or key not in numbers}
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
    ids: dict[tuple[int, Code], int] = {}
    for frame in used.tolist():
        function, code = int(frames.function[frame]), code_of(profile, frame)
        if (function, code) not in ids:
            ids[function, code] = message.function.add(
                id=len(ids) + 1,
                name=text(code.function),
                filename=text(code.file),
                start_line=code.first_line,
            ).id
        message.location.add(
            id=frame + 1,
            mapping_id=int(functions.module[function]) + 1,
            address=max(int(frames.address[frame]), 0),
            line=[{"function_id": ids[function, code], "line": max(int(frames.line[frame]), 0)}],
        )
