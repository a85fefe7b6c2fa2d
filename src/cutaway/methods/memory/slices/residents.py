"""The resident memory that stands for a slice."""

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup, rows_by, sum_by
from cutaway.model.profile import Processes


def fullest_moment(
    readings: Array, origin: int, processes: Processes, edges: range
) -> tuple[Array, Array]:
    """The rows of processes, and their readings when together they had most. Each one's own peak
    would add up to more than there ever was, above all where one worker follows another.

    A slice that is shorter than the wait between readings takes the last before it, unless one
    of those processes has ended, and left its share of pages to the others."""
    times = readings["timestamp"] - origin
    since = min(edges.start, times.max(where=times < edges.stop, initial=0))
    readings = readings[(times >= since) & (times < edges.stop)]
    times, process = readings["timestamp"] - origin, np.full(len(readings), NONE)
    of_pid = rows_by(readings["pid"])
    for row in np.flatnonzero(processes.end_time >= edges.start).tolist():
        its = of_pid.get(processes.pid[row], process[:0])
        process[its[times[its] >= processes.begin_time[row]]] = row
    is_alive = times <= lookup(processes.end_time, process)
    if (times < edges.start)[~is_alive].any():
        is_alive &= times >= edges.start
    readings, process = readings[is_alive], process[is_alive]
    if not len(readings):
        return process, readings
    moments, moment = np.unique(readings["timestamp"], return_inverse=True)
    is_fullest = moment == sum_by(moment, readings["resident_bytes"], len(moments)).argmax()
    return process[is_fullest], readings[is_fullest]
