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


class WallAnalysis(SampledAnalysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def caveats(self, selection: Selection) -> list[str]:
        return wall_caveats(selection)

    def coverage(self, profile: ProfileData) -> Coverage:
        states = Scan(WALL.table)
        return sampled_coverage(profile, states, running=states.where(f"state = {State.RUNNING}"))
