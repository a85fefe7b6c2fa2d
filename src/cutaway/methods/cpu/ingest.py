"""The table of samples."""

from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.ingest.samples import SampleReader
from cutaway.model.columnar import Table
from cutaway.model.profile import ProfileData


class Ingest(MethodIngest):
    reads_clocks = True

    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._samples = SampleReader(intake)

    def take(self, piece: Slice) -> dict[str, Table]:
        return {"samples": self._samples.take(piece)}

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        return self._samples.finish(profile, ending)
