"""Profiles without the frames of whatever made the recording."""

from dataclasses import replace

import numpy as np

from cutaway.model.builder import distinct_stacks
from cutaway.model.columnar import NONE, Array, lookup, sum_by
from cutaway.model.profile import Footprints, Kind, ProfileData, Role, Stacks
from cutaway.model.scan import Scan, total
from cutaway.store.blame import without_blame_for_others
from cutaway.store.derived import DerivedStore, Member, renumbered


def stacks_in_modules(profile: ProfileData, packages: tuple[str, ...]) -> Array:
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
    profile: ProfileData, is_dropped: Array, new: Array | None = None, stacks: Stacks | None = None
) -> ProfileData:
    """Drops the rows that have such a stack, and gives the other stacks new ids if asked."""

    rest = DerivedStore(Member(profile.store, lambda scan: scan.keeping("stack", ~is_dropped)))
    store, run = without_blame_for_others(rest, profile.store), profile.run
    if sampled := profile.sampled_cpu_time:
        run = run.without_cpu_time(
            sampled - replace(profile, store=store).sampled_cpu_time, sampled
        )
    if new is not None:
        store = DerivedStore(Member(store, lambda scan: renumbered(scan, {"stacks": new})))
        retainers = replace(profile.retainers, stack=lookup(new, profile.retainers.stack))
        profile = replace(profile, retainers=retainers)
    profile = _peaking_no_lower(
        replace(profile, run=run, stacks=stacks or profile.stacks, store=store)
    )
    return replace(profile, footprints=_within_peaks(profile))


def _peaking_no_lower(profile: ProfileData) -> ProfileData:
    """If the blocks that were dropped made a process's peak, its end may now be the higher."""
    rise = total("live_bytes_at_end - live_bytes_at_peak")
    kept, process = (
        profile.store.group(Scan("allocations"), ["thread"], rise=rise),
        profile.threads.process,
    )
    ends_higher = sum_by(process[kept["thread"]], kept["rise"], len(profile.processes)) > 0
    if not ends_higher.any():
        return profile
    is_moved = f"thread IN {np.flatnonzero(ends_higher[process]).tolist()}"
    columns = {
        f"{kind}_bytes_at_peak": f"if({is_moved}, {kind}_bytes_at_end, {kind}_bytes_at_peak)"
        for kind in ("live", "untouched")
    }

    def change(scan: Scan) -> Scan:
        return scan.adding(**columns) if scan.table == "allocations" else scan

    return replace(profile, store=DerivedStore(Member(profile.store, change)))


def _within_peaks(profile: ProfileData) -> Footprints:
    """The blocks that were dropped are no part of a peak, so no footprint may rise by them."""
    kept = profile.store.group(Scan("allocations"), ["thread"], peak=total("live_bytes_at_peak"))
    footprints, process = profile.footprints, profile.threads.process[kept["thread"]]
    peak = sum_by(process, kept["peak"], len(profile.processes))
    live = np.minimum(footprints.live_bytes, peak[footprints.process])
    return replace(footprints, live_bytes=live)


def without_runner(profile: ProfileData, packages: tuple[str, ...]) -> ProfileData:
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
