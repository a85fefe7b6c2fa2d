"""Writes one slice as a file that needs no other."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cutaway.fleet.frames import bytecode_rows, frame_rows, source_rows
from cutaway.fleet.layout import FileName
from cutaway.fleet.nodes import Nodes
from cutaway.fleet.owner_rows import OwnerRows, host_of
from cutaway.fleet.schema import (
    PACE,
    RUN_DETAILS,
    RUN_TOTALS,
    STORED_AS,
    STORED_EVENTS,
    VERSION,
    RowKind,
    Rows,
    details_of,
    write_rows,
)
from cutaway.fleet.summed_waits import resource_keys, resource_rows
from cutaway.fleet.summing import summed
from cutaway.model.columnar import NONE, Array, Table, lookup, sum_by
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS, Frames, Kind, ProfileData
from cutaway.model.time_slice import TimeSlice
from cutaway.store.database import attacher, literal, select_table, small_database
from cutaway.store.keys import content_keys
from cutaway.store.memory import MemoryStore

_MOST_MARKS = 100


def write_slice(piece: TimeSlice, recorder: str, path: Path) -> FileName:
    """Gives the name that it is to have in a store."""
    host = host_of(piece.profile)
    rows = rows_of(summed(piece), recorder)
    with small_database() as database:
        stamp = (
            f"{literal(host)} AS host, {literal(recorder)} AS recorder, "
            f"{piece.began_at}::BIGINT AS slice_begin, {piece.ended_at}::BIGINT AS slice_end"
        )
        select = select_table(rows, attacher(database))
        write_rows(database, f"SELECT {stamp}, * FROM ({select})", path)
    return FileName.of(host, recorder, piece.began_at, piece.ended_at)


class _Referrer:
    """Turns tables into rows, and notes what those refer to."""

    def __init__(self, piece: TimeSlice, keys: dict[str, Array]) -> None:
        self._piece, self._keys = piece, keys
        self.used = {name: np.zeros(len(each), bool) for name, each in keys.items()}

    def rows(self, kind: str, table: Table, names: tuple[str, ...]) -> Rows:
        columns = {}
        for column in (each for each in table.schema() if each.name in names):
            values = getattr(table, column.name)
            if target := column.metadata.get("refers_to"):
                self.used[target][values[values != NONE]] = True
                values = lookup(self._keys[target], values)
            elif column.name in MOMENT_COLUMNS:
                values = np.where(values == NONE, NONE, self._piece.since_1970(values))
            columns[STORED_AS.get(column.name, column.name)] = values
        return Rows.of_kind(kind, **columns)


def rows_of(piece: TimeSlice, recorder: str) -> Rows:
    """Of a summed slice."""
    profile, frame_of_function = _with_bare_frames(piece.profile)
    assert isinstance(profile.store, MemoryStore)
    owners = OwnerRows(piece, recorder)
    keys = content_keys(profile) | owners.keys | {"resources": resource_keys(profile)}
    referrer = _Referrer(piece, keys | {"types": profile.types.name})
    events = {name: table for name, table in profile.store.tables.items() if len(table)}
    parts = [referrer.rows(name, table, STORED_EVENTS[name]) for name, table in events.items()]
    marks = referrer.rows(RowKind.MARK, profile.marks, ("timestamp", "thread", "name"))
    parts += [*_about_run(profile, events), marks.take(np.arange(len(marks))[:_MOST_MARKS])]
    parts.append(referrer.rows(RowKind.STALL, profile.stalls, ("timestamp", "end_time", "thread")))
    parts.append(Rows.of_kind(RowKind.TYPE, name=profile.types.name[referrer.used["types"]]))
    function_keys = keys["frames"][frame_of_function]
    parts += owners.rows(referrer.used, function_keys)
    parts.append(resource_rows(profile).take(referrer.used["resources"]))

    is_used = referrer.used["stacks"]
    nodes = Nodes(profile.stacks.parent, profile.stacks.frame, keys["stacks"]).leading_to(is_used)
    bytecodes = bytecode_rows(profile, _own_weights(profile, events), function_keys)
    is_named = np.isin(function_keys, np.concatenate([each.frame for each in (*parts, bytecodes)]))
    frames = np.concatenate([nodes.frame, frame_of_function[is_named]])
    _, first = np.unique(keys["frames"][frames], return_index=True)
    parts += [
        nodes._replace(frame=keys["frames"][nodes.frame]).rows(),
        frame_rows(profile, frames[first], keys["frames"]),
        bytecodes,
        source_rows(profile, frames, keys["sources"]),
    ]
    return Rows.concatenate(parts)


def _with_bare_frames(profile: ProfileData) -> tuple[ProfileData, Array]:
    """A file has only frames, so a function that is meant as a whole gets one without a line."""
    functions = np.arange(len(profile.functions))
    frames = Frames.concatenate([profile.frames, Frames.of(function=functions)])
    return replace(profile, frames=frames), len(profile.frames) + functions


def _own_weights(profile: ProfileData, events: dict[str, Table]) -> Array:
    """For each Python function, how much of the first method's events it was executing in."""
    method, count = profile.methods[0], len(profile.functions)
    columns = events.get(method.table, EVENT_TABLES[method.table].of()).columns()
    function = profile.frames.function[profile.stacks.frame]
    innermost = profile.tree.nearest((profile.functions.kind == Kind.PYTHON)[function])
    node, weight = innermost[columns["stack"]], columns[method.count.name]
    return sum_by(function[node[node != NONE]], weight[node != NONE].astype(np.int64), count)


def _about_run(profile: ProfileData, events: dict[str, Table]) -> list[Rows]:
    run = profile.run
    details = details_of(version=VERSION, **{name: getattr(run, name) for name in RUN_DETAILS})
    totals = {name: value for name in RUN_TOTALS if (value := getattr(run, name)) is not None}
    if run.fixed_work_time:
        totals[PACE] = round(run.fixed_work_time)
    totals |= {name: len(table) for name, table in events.items()}
    return [
        Rows.of_kind(RowKind.SLICE, details=[details]),
        Rows.of_kind(RowKind.TOTAL, name=list(totals), count=list(totals.values())),
        Rows.of_kind(RowKind.WARNING, name=run.warnings),
    ]
