"""Several profiles as one: code is shared, processes are kept apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.model.builder import CodeBuilder, distinct_stacks
from cutaway.model.columnar import NONE, Array, Table, TableBuilder, lookup
from cutaway.model.errors import CutawayError
from cutaway.model.profile import TABLE_TYPES, Marks, Profile
from cutaway.model.run import Run


def merge(profiles: Sequence[Profile]) -> Profile:
    if len(profiles) == 1:
        return profiles[0]
    check_alike(profiles, "merged")
    if any(len(profile.marks) for profile in profiles):
        profiles = _one_after_another(profiles)
    code = CodeBuilder()
    new_ids: list[dict[str, Array]] = [{} for _ in profiles]
    tables: dict[str, Any] = {}
    for name, table_type in TABLE_TYPES.items():
        parts = [profile.tables()[name] for profile in profiles]
        if builder := getattr(code, name, None):
            for part, ids in zip(parts, new_ids, strict=True):
                ids[name] = _share(builder, _renumbered(part, ids))
            tables[name] = builder.finish()
            continue
        starts = np.cumsum([0] + [len(part) for part in parts[:-1]])
        for part, ids, start in zip(parts, new_ids, starts, strict=True):
            ids[name] = start + np.arange(len(part))
        tables[name] = table_type.concatenate(list(map(_renumbered, parts, new_ids)))
        if name == "stacks":
            tables[name], shared = distinct_stacks(tables[name].parent, tables[name].frame)
            for ids in new_ids:
                ids[name] = shared[ids[name]]
    merged = Profile(_merged_run([profile.run for profile in profiles]), **tables)
    if not all(map(merged.measures, merged.methods)):
        raise CutawayError("these profiles have no measure in common; open them one at a time")
    merged.run.warnings += unlike_measures(profiles)
    return merged


def _one_after_another(profiles: Sequence[Profile]) -> list[Profile]:
    """So that a mark in one run does not end the stretch of a mark in another."""
    moved, start = [], 0
    for number, profile in enumerate(profiles, 1):
        tables: dict[str, Any] = {}
        for name, table in profile.tables().items():
            times = {k: v for k, v in table.columns().items() if k in _MOMENTS}
            tables[name] = replace(
                table, **{k: np.where(v == NONE, v, v + start) for k, v in times.items()}
            )
        if start:
            begins = Marks.of(timestamp=[start], name=[f"start of file {number}"])
            tables["marks"] = Marks.concatenate([begins, tables["marks"]])
        moved.append(replace(profile, **tables))
        start += int(max(profile.run.wall_time or 0, profile.threads.end_time.max(initial=0))) + 1
    return moved


def unlike_measures(profiles: Sequence[Profile]) -> list[str]:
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


def check_alike(profiles: Sequence[Profile], use: str) -> None:
    for name, some in (("has_stacks", "have stacks"), ("times_are_ticks", "count clock ticks")):
        if len({getattr(profile.run, name) for profile in profiles}) > 1:
            raise CutawayError(
                f"only some of these profiles {some}, so they cannot be {use}; open each alone"
            )


def _renumbered(table: Table, new_ids: dict[str, Array]) -> Table:
    return replace(
        table,
        **{
            column.name: lookup(new_ids[target], getattr(table, column.name)).astype(np.int32)
            for column in table.schema()
            if (target := column.metadata.get("refers_to"))
        },
    )


def _share(builder: TableBuilder[Any], table: Table) -> Array:
    columns = {name: values.tolist() for name, values in table.columns().items()}
    # These vary with what happened to be sampled, or with --embed-sources.
    identifying = [name for name in columns if name not in _INCIDENTAL]
    if "function" not in columns:
        identifying = [name for name in identifying if name != "address"]
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return np.array(
        [builder.add(tuple(row[name] for name in identifying), **row) for row in rows], np.int64
    )


_MOMENTS = {"timestamp", "begin_time", "end_time"}
_INCIDENTAL = {"content", "bytecode", "line_table", "last_line", "role"}


def _merged_run(runs: list[Run]) -> Run:
    def total(values: list[int | None]) -> int | None:
        return None if None in values else sum(value or 0 for value in values)

    first = runs[0]
    return Run(
        command=first.command if all(run.command == first.command for run in runs) else [],
        methods=list(dict.fromkeys(method for run in runs for method in run.methods)),
        period=first.period if all(run.period == first.period for run in runs) else None,
        sample_bytes=max(run.sample_bytes or 0 for run in runs) or None,
        wall_time=total([run.wall_time for run in runs]),
        paused_time=sum(run.paused_time for run in runs),
        has_stacks=first.has_stacks,
        is_wide=any(run.is_wide for run in runs),
        times_are_ticks=first.times_are_ticks,
        kernel_cpu_time=total([run.kernel_cpu_time for run in runs]),
        estimated_cpu_time=sum(run.estimated_cpu_time for run in runs),
        unfollowed_cpu_time=total([run.unfollowed_cpu_time for run in runs]),
        lost_records=sum(run.lost_records for run in runs),
        unfollowed_processes=sum(run.unfollowed_processes for run in runs),
        warnings=list(dict.fromkeys(warning for run in runs for warning in run.warnings)),
    )
