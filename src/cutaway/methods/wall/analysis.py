"""What the wall method adds to the shared views."""

from cutaway.methods.analysis import SampledAnalysis
from cutaway.methods.coverage import Coverage, sampled_coverage
from cutaway.methods.wall.caveats import wall_caveats
from cutaway.methods.wall.declaration import WALL
from cutaway.methods.wall.findings import findings
from cutaway.model.methods import State
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding

_SPARSE_PERIOD = 10_000_000


class WallAnalysis(SampledAnalysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def caveats(self, selection: Selection) -> list[str]:
        return wall_caveats(selection)

    def grain(self, selection: Selection) -> float:
        """A thread's wait for a processor goes with its last sample. At a low rate on a busy
        machine, one sample so brings many periods."""
        totals, grain = selection.totals_by_name, super().grain(selection)
        running, runnable = totals.get("running_time"), totals.get("runnable_time")
        is_sparse = selection.recorded.run.resolution > _SPARSE_PERIOD
        return grain * (1 + runnable / running) if is_sparse and running and runnable else grain

    def coverage(self, profile: ProfileData) -> Coverage:
        states = Scan(WALL.table)
        return sampled_coverage(profile, states, running=states.where(f"state = {State.RUNNING}"))
