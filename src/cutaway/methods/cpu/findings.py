"""What the summary says of a run of which CPU samples show little."""

import numpy as np

from cutaway.methods.starvation import recorded_time
from cutaway.model.units import format_time
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity

_SHORTEST_IDLENESS = 200_000_000


def mostly_waiting(selection: Selection) -> list[Finding]:
    """For CPU samples, which show nothing of a run that spent its time otherwise."""
    profile = selection.recorded
    wall_time, cpu_time = recorded_time(profile), profile.run.kernel_cpu_time
    if cpu_time is None or profile.run.is_wide or selection.query.filters != Filters():
        return []
    runnable = np.maximum(profile.threads.runnable_time, 0).sum()
    if wall_time - cpu_time - runnable <= max(wall_time / 2, _SHORTEST_IDLENESS):
        return []
    text = (
        f"The run mostly waited: {format_time(cpu_time)} of CPU in {format_time(wall_time)}. "
        "CPU samples cannot show for what; `record --method wall` does."
    )
    figures = {"wall_time": wall_time, "cpu_time": cpu_time}
    # Beside recorded waits, it is those that matter.
    severity = Severity.NOTE if profile.store.size("waits") else Severity.COST
    return [Finding("mostly_waiting", severity, text, figures)]
