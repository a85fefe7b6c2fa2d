"""The waits that can be shown one by one. A store has sums too, and waits in several parts."""

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.profile import Outcome, ProfileData, ResourceKind
from cutaway.model.scan import Scan, most, total

IS_SUMMED = "outcome IS NULL"
IS_FOR_OWN_LOCK = (
    f"(holder IS NOT DISTINCT FROM thread AND outcome != {Outcome.ACQUIRED} AND NOT is_of_task)"
)
MAY_BE_OWN = [ResourceKind.LOCK, ResourceKind.EVENT]
"""A store counts a parked thread as waiting for work, but it may be stuck."""
WHOLE_LENGTH = "coalesce(longest_wait, blocked_time)"
LONGEST_WAIT = f"least({WHOLE_LENGTH}, if({IS_SUMMED}, blocked_time, end_time))"
"""What a wait had lasted before the profile's start is left out."""


def rare_waits(profile: ProfileData) -> dict[str, int]:
    """How many rows of a store are `deadlocked`, or for a lock of their `own`. With one look at its
    files, this spares the summary of a healthy service several."""
    scan = Scan("waits").where(f"outcome > {Outcome.ACQUIRED}")
    is_lock = np.isin(profile.resources.kind, MAY_BE_OWN).astype(int)
    return profile.store.totals(
        scan.looking_up("resource", is_lock=is_lock),
        deadlocked=total("(deadlocked_time IS NOT NULL)::INTEGER"),
        own=total(f"if({IS_FOR_OWN_LOCK}, is_lock, 0)"),
    )


def last_parts(profile: ProfileData, scan: Scan) -> Scan:
    """An open wait goes on in the next slice, if the scan has anything later of its thread."""
    found = profile.store.group(scan, ["thread"], end=most("end_time"))
    last_end = np.full(len(profile.threads), NONE)
    last_end[found["thread"]] = found["end"]
    scan = scan.where(f"NOT {IS_SUMMED}").looking_up("thread", last_end=last_end)
    return scan.where(f"outcome != {Outcome.OPEN} OR end_time >= last_end")


def single_waits(profile: ProfileData, scan: Scan) -> Scan:
    """A row for each, from its beginning."""
    if not profile.run.slice_time:
        return scan
    return last_parts(profile, scan).adding(
        timestamp=f"least(timestamp, end_time - {LONGEST_WAIT})", blocked_time=LONGEST_WAIT
    )
