"""Several profiles as one: code is shared, processes are kept apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cutaway.model.columnar import NONE, Array, Table, lookup
from cutaway.model.errors import CutawayError
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS, TABLE_TYPES, Marks, ProfileData
from cutaway.model.run import Run
from cutaway.model.scan import Scan
from cutaway.store.derived import DerivedStore, Member, renumbered
from cutaway.store.keys import content_keys

T = TypeVar("T", bound=Table)


def merge(profiles: Sequence[ProfileData]) -> ProfileData:
    if len(profiles) == 1:
        return profiles[0]
    check_alike(profiles, "merged")
    if any(len(profile.marks) for profile in profiles):
        profiles = _one_after_another(profiles)
    keys = list(map(content_keys, profiles))
    new_ids: list[dict[str, Array | int]] = [{} for _ in profiles]
    tables: dict[str, Any] = {}
    for name, table_type in TABLE_TYPES.items():
        parts = [profile.tables()[name] for profile in profiles]
        starts = np.cumsum([0] + [len(part) for part in parts[:-1]]).tolist()
        kept = None
        if name in keys[0]:
            kept, shared = _first_of_each(np.concatenate([each[name] for each in keys]))
        for part, ids, start in zip(parts, new_ids, starts, strict=True):
            ids[name] = start if kept is None else shared[start : start + len(part)]
        tables[name] = table_type.concatenate(list(map(renumbered_table, parts, new_ids)))
        if kept is not None:
            tables[name] = tables[name].take(kept)
    tables["tasks"].count[:] = 0
    for profile, ids in zip(profiles, new_ids, strict=True):
        np.add.at(tables["tasks"].count, ids["tasks"], profile.tasks.count)
    members = (
        Member(profile.store, partial(renumbered, new_ids=ids))
        for profile, ids in zip(profiles, new_ids, strict=True)
    )
    run = _merged_run([profile.run for profile in profiles])
    merged = ProfileData(run, store=DerivedStore(*members), **tables)
    if not all(map(merged.measures, merged.methods)):
        raise CutawayError("these profiles have no measure in common; open them one at a time")
    merged.run.warnings += unlike_measures(profiles)
    return merged


def _first_of_each(keys: Array) -> tuple[Array, Array]:
    """The first row with each key, in the rows' order, and each row's number among those."""
    _, first, number = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[number]


def _one_after_another(profiles: Sequence[ProfileData]) -> list[ProfileData]:
    """So that a mark in one run does not end the stretch of a mark in another."""
    moved, start = [], 0
    for number, profile in enumerate(profiles, 1):
        tables: dict[str, Any] = {}
        for name, table in profile.tables().items():
            times = {k: v for k, v in table.columns().items() if k in MOMENT_COLUMNS}
            tables[name] = replace(
                table, **{k: np.where(v == NONE, v, v + start) for k, v in times.items()}
            )
        if start:
            begins = Marks.of(timestamp=[start], name=[f"start of file {number}"])
            tables["marks"] = Marks.concatenate([begins, tables["marks"]])
        store = DerivedStore(Member(profile.store, partial(_delayed, delay=start)))
        moved.append(replace(profile, store=store, **tables))
        start += int(max(profile.run.wall_time or 0, profile.threads.end_time.max(initial=0))) + 1
    return moved


def _delayed(scan: Scan, delay: int) -> Scan:
    names = (column.name for column in EVENT_TABLES[scan.table].schema())
    return scan.adding(**{name: f"{name} + {delay}" for name in names if name in MOMENT_COLUMNS})


def unlike_measures(profiles: Sequence[ProfileData]) -> list[str]:
    """A warning, if they are not ranked by the same thing."""
    ranks = dict.fromkeys(
        f"{method.name} {profile.measures(method)[0].name}"
        for profile in profiles
        for method in profile.methods[:1]
    )
    return [
        f"These files measure different things ({', '.join(ranks)}). Only what they share is "
        "shown, for one method at a time; samples may stand for different periods."
    ] * (len(ranks) > 1)


def check_alike(profiles: Sequence[ProfileData], use: str) -> None:
    for name, some in (("has_stacks", "have stacks"), ("times_are_ticks", "count clock ticks")):
        if len({getattr(profile.run, name) for profile in profiles}) > 1:
            raise CutawayError(
                f"only some of these profiles {some}, so they cannot be {use}; open each alone"
            )
    of_memory = [profile.run for profile in profiles if "memory" in profile.run.methods]
    if use != "compared" and len({bool(run.slice_time) for run in of_memory}) > 1:
        raise CutawayError(f"a store's memory and a recording's cannot be {use}; open each alone")


def renumbered_table(table: T, new_ids: Mapping[str, Array | int]) -> T:
    """Its references to these tables take the new ids, as `derived.renumbered` gives them."""
    columns: dict[str, Any] = table.columns()
    for column in table.schema():
        if (target := column.metadata.get("refers_to", "")) in new_ids:
            old, new = columns[column.name], new_ids[target]
            columns[column.name] = (
                np.where(old == NONE, NONE, old + new) if isinstance(new, int) else lookup(new, old)
            )
    return table.of(**columns)


def _merged_run(runs: list[Run]) -> Run:
    def total(values: list[int | None]) -> int | None:
        return None if None in values else sum(value or 0 for value in values)

    first = runs[0]
    return Run(
        command=first.command if all(run.command == first.command for run in runs) else [],
        methods=list(dict.fromkeys(method for run in runs for method in run.methods)),
        architectures=sorted({name for run in runs for name in run.architectures}),
        period=first.period if all(run.period == first.period for run in runs) else None,
        longest_period=max(run.longest_period or 0 for run in runs) or None,
        thinned_bytes=max(run.thinned_bytes or 0 for run in runs) or None,
        sample_bytes=max(run.sample_bytes or 0 for run in runs) or None,
        wall_time=total([run.wall_time for run in runs]),
        paused_time=sum(run.paused_time for run in runs),
        has_stacks=first.has_stacks,
        slice_time=max(run.slice_time or 0 for run in runs) or None,
        is_wide=any(run.is_wide for run in runs),
        times_are_ticks=first.times_are_ticks,
        kernel_cpu_time=total([run.kernel_cpu_time for run in runs]),
        estimated_cpu_time=sum(run.estimated_cpu_time for run in runs),
        unfollowed_cpu_time=total([run.unfollowed_cpu_time for run in runs]),
        short_processes=sum(run.short_processes for run in runs),
        short_threads=sum(run.short_threads for run in runs),
        lost_records=sum(run.lost_records for run in runs),
        unfollowed_processes=sum(run.unfollowed_processes for run in runs),
        warnings=list(dict.fromkeys(warning for run in runs for warning in run.warnings)),
    )
