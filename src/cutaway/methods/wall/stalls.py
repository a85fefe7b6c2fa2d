"""Which stall of an event loop a row of states belongs to."""

from cutaway.model.columnar import Array
from cutaway.model.profile import Stalls


def in_stalls(stalls: Stalls, rows: Array, is_summed: bool) -> str:
    """SQL that gives one of these rows, or NULL."""
    # A poll's edges are not exact. A sum's are, and its middle says nothing.
    first, last = ("timestamp", "end_time") if is_summed else ["(timestamp + end_time) // 2"] * 2
    cases = " ".join(
        f"WHEN thread = {stalls.thread[row]} AND {first} >= {stalls.timestamp[row]} "
        f"AND {last} <= {stalls.end_time[row]} THEN {row}"
        for row in rows
    )
    return f"CASE {cases} END" if cases else "NULL::INTEGER"
