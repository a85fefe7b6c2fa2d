"""The table of samples."""

from cutaway.ingest.intake import Slice
from cutaway.ingest.samples import SamplingIngest
from cutaway.model.columnar import Table


class Ingest(SamplingIngest):
    def take(self, piece: Slice) -> dict[str, Table]:
        return {"samples": self.samples_of(piece)}
