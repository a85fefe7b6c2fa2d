"""The waits that can be shown one by one. A store has sums too, and waits in several parts."""

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.profile import Outcome, ProfileData
from cutaway.model.scan import Scan, most

IS_SUMMED = "outcome IS NULL"
WHOLE_LENGTH = "coalesce(longest_wait, blocked_time)"
LONGEST_WAIT = f"least({WHOLE_LENGTH}, if({IS_SUMMED}, blocked_time, end_time))"
"""What a wait had lasted before the profile's start is left out."""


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
