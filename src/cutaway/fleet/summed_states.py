"""Wall time in a store: the sums that must stay apart, and the stalls of event loops."""

from dataclasses import replace

import numpy as np

from cutaway.methods.wall.stalls import in_stalls
from cutaway.model.columnar import lookup
from cutaway.model.methods import State
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan
from cutaway.model.time_slice import TimeSlice
from cutaway.store.derived import DerivedStore, Member

MOST_STALLS = 10


def with_edges_of_sums(piece: TimeSlice) -> ProfileData:
    """Each state gets the times of the sum that it goes into, which are mostly the slice's.

    What a thread did in one of the longest stalls has the stall's. What a task did after its span
    had ended takes no time, at the slice's end."""
    profile, begin, end = piece.profile, piece.begin, piece.end
    stalls, spans = profile.stalls, profile.spans
    stalls = stalls.take(
        np.argsort(stalls.timestamp - stalls.end_time, kind="stable")[:MOST_STALLS]
    )
    span_end = lookup(np.where(spans.is_open, end, spans.end_time), profile.contexts.span)

    def change(scan: Scan) -> Scan:
        if scan.table != "states":
            return scan
        stall = in_stalls(stalls, np.arange(len(stalls)), is_summed=False)
        scan = scan.adding(stall=f"if(state = {State.AWAIT}, NULL, {stall})")
        scan = scan.looking_up(
            "stall",
            stall_begin=np.append(stalls.timestamp, 0).clip(begin, end),
            stall_end=np.append(stalls.end_time, 0).clip(begin, end),
        ).looking_up("context", span_end=span_end)
        is_late = "span_end >= 0 AND timestamp > span_end"
        return scan.adding(
            timestamp=f"coalesce(stall_begin, if({is_late}, {end - 1}, {begin}))",
            end_time=f"coalesce(stall_end, if({is_late}, {end - 1}, {end}))",
        )

    return replace(profile, stalls=stalls, store=DerivedStore(Member(profile.store, change)))
