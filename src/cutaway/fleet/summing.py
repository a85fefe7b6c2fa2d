"""From a slice's events to their sums, whose number goes by what is distinct."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cutaway.fleet.short_lives import fold_short_lives
from cutaway.fleet.summed_allocations import sum_allocations
from cutaway.fleet.summed_spans import sum_spans
from cutaway.fleet.summed_states import with_edges_of_sums
from cutaway.fleet.summed_waits import deadlocked_threads, sum_waits
from cutaway.fleet.thin_stacks import thin_stacks
from cutaway.model.columnar import Array, Table, distinct, order_of
from cutaway.model.profile import EVENT_TABLES, ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.time_slice import TimeSlice
from cutaway.store.derived import DerivedStore, Member, renumbered
from cutaway.store.memory import MemoryStore
from cutaway.store.merge import renumbered_table


def _sum_samples(piece: TimeSlice, table: str, *by: str) -> dict[str, Table]:
    keys, table_type = ["context", "thread", "stack", *by], EVENT_TABLES[table]
    found = piece.profile.store.group(
        Scan(table), keys, samples=total("samples"), time=total("time")
    )
    found.setdefault("timestamp", np.full(len(found["stack"]), piece.begin))
    return {table: table_type.of(**found).take(order_of(*map(found.__getitem__, keys)))}


_SUMMERS: dict[str, Callable[[TimeSlice], dict[str, Any]]] = {
    "cpu": lambda piece: _sum_samples(piece, "samples"),
    "wall": lambda piece: _sum_samples(piece, "states", "state", "timestamp", "end_time"),
    "contention": sum_waits,
    "memory": sum_allocations,
}
"""For each method: its event tables summed, and any small tables or run that change with them."""


def summed(piece: TimeSlice) -> TimeSlice:
    """Some rows of its small tables may be unused."""
    if piece.profile.run.slice_time:
        return piece
    piece = replace(piece, profile=with_edges_of_sums(piece))
    piece = replace(piece, profile=_coarsened(piece))
    tables: dict[str, Any] = {}
    for method in piece.profile.run.methods:
        tables |= _SUMMERS[method](piece)
    events = {name: tables.pop(name) for name in EVENT_TABLES if name in tables}
    run = replace(tables.pop("run", piece.profile.run), slice_time=max(piece.end - piece.begin, 1))
    return replace(
        piece, profile=replace(piece.profile, run=run, store=MemoryStore(events), **tables)
    )


def _coarsened(piece: TimeSlice) -> ProfileData:
    """With fewer stacks, threads, spans and contexts to tell its events apart."""
    profile = piece.profile
    code, new_stack = thin_stacks(profile)
    lives = fold_short_lives(piece, must_stay=deadlocked_threads(profile))
    new_ids: dict[str, Array | int] = {
        "stacks": new_stack,
        "processes": lives.new_process,
        "threads": lives.new_thread,
    }
    tables: dict[str, Any] = code | {"processes": lives.processes, "threads": lives.threads}
    for name, table in profile.tables().items():
        tables.setdefault(name, renumbered_table(table, new_ids))
    tables["spans"], new_span = sum_spans(tables["spans"], tables["contexts"], piece.begin)
    contexts = renumbered_table(tables["contexts"], {"spans": new_span})
    first, new_ids["contexts"] = distinct(*contexts.columns().values())
    tables["contexts"] = contexts.take(first)
    return ProfileData(
        run=replace(
            profile.run, short_processes=lives.process_count, short_threads=lives.thread_count
        ),
        store=DerivedStore(Member(profile.store, partial(renumbered, new_ids=new_ids))),
        **tables,
    )
