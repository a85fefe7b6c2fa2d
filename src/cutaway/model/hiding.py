"""Profiles without the frames of whatever made the recording."""

from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.model.builder import distinct_stacks
from cutaway.model.columnar import NONE, Array, lookup, sum_by
from cutaway.model.profile import Allocations, Footprints, Kind, Profile, Role, Stacks


def stacks_in_modules(profile: Profile, packages: tuple[str, ...]) -> Array:
    """Whether each stack's innermost frame lies in one of these Python packages or modules."""
    is_inside = np.array(
        [
            f"{name}.".startswith(tuple(f"{each}." for each in packages))
            for name in profile.modules.name
        ],
        bool,
    )
    result: Array = is_inside[
        profile.functions.module[profile.frames.function[profile.stacks.frame]]
    ]
    return result


def without_stacks(
    profile: Profile, is_dropped: Array, new: Array | None = None, stacks: Stacks | None = None
) -> Profile:
    """Drops the rows that have such a stack, and gives the other stacks new ids if asked."""
    tables: dict[str, Any] = {}
    for name, table in profile.tables().items():
        if "stack" in (columns := table.columns()):
            moved = (
                {}
                if new is None
                else {
                    each: lookup(new, columns[each]) for each in columns if each.endswith("stack")
                }
            )
            tables[name] = table.of(**columns | moved).take(~is_dropped[columns["stack"]])
    tables["footprints"] = _within_peaks(profile, tables["allocations"])
    run = replace(profile.run)
    if run.kernel_cpu_time:
        run.kernel_cpu_time -= int(
            np.maximum(profile.samples.time[is_dropped[profile.samples.stack]], 0).sum()
        )
    return replace(profile, run=run, stacks=stacks or profile.stacks, **tables)


def _within_peaks(profile: Profile, kept: Allocations) -> Footprints:
    """The blocks that were dropped are no part of a peak, so no footprint may rise by them."""
    footprints, process = profile.footprints, profile.threads.process[kept.thread]
    peak = sum_by(process, kept.live_bytes_at_peak, len(profile.processes))
    live = np.minimum(footprints.live_bytes, peak[footprints.process])
    return replace(footprints, live_bytes=live)


def without_runner(profile: Profile, packages: tuple[str, ...]) -> Profile:
    """Stacks that pass through a runner begin at the first of the user's functions under it, and
    those that have none are dropped. The last package is the one that began the recording."""
    tree, functions = profile.tree, profile.functions
    function = profile.frames.function[profile.stacks.frame]
    is_runner = stacks_in_modules(profile, packages)
    is_under = tree.along_paths(np.logical_or, is_runner)
    is_runner |= tree.subtree_sums(stacks_in_modules(profile, packages[-1:])) > 0
    is_start = (
        is_under
        & ~is_runner
        & ((functions.role == Role.USER) & (functions.kind == Kind.PYTHON))[function]
    )
    is_inside = tree.along_paths(np.logical_or, is_start)
    is_kept = is_inside | ~is_under
    parent = np.where(is_inside & ~tree.of_parent(is_inside), NONE, tree.parent)
    stacks, new = distinct_stacks(parent, profile.stacks.frame)
    return without_stacks(profile, ~is_kept, new, stacks)
