"""The rows of spans, which fill in as each is named and ends."""

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.identities import Identities
from cutaway.ingest.journal import Journal
from cutaway.ingest.numbering import Numbering
from cutaway.model.columnar import NONE, Array
from cutaway.spool.records import SpanEvent, SpanStep

_SPAN = np.dtype(
    [
        ("begin_time", "i8"),
        ("end_time", "i8"),
        ("context", "i4"),
        ("parent", "i4"),
        ("name", "u4"),  # as the agent gave it
        ("kind", "u1"),
        ("named_by", "u1"),  # a SpanStep
    ]
)


class SpanRows:
    def __init__(self, journal: Journal, identities: Identities, origin: int) -> None:
        self._journal, self._identities, self._origin = journal, identities, origin
        self._numbering = Numbering(journal, "span_numbers")
        self.values: Array = np.zeros(0, _SPAN)
        for content in journal.logged("span_events"):
            self._apply(np.frombuffer(content, np.dtype(SpanEvent)))

    def find(self, numbers: Array) -> Array:
        return self._numbering.find(numbers)

    @property
    def is_told(self) -> Array:
        """Whether a slice of a recording without end has had each one's end."""
        return self._journal.for_each("spans", "spans.is_told", len(self.values), bool)

    def add(self, events: Array) -> None:
        if len(events):
            events = events[np.argsort(events["timestamp"], kind="stable")]
            self._journal.log("span_events", events.tobytes())
            self._apply(events)

    def forget(self, forgetting: Forgetting) -> None:
        self._numbering.keep(forgetting.is_kept["spans"])
        kept = self.values = forgetting.kept_of("spans", self.values)
        kept["context"] = forgetting.renumbered("contexts", kept["context"])
        kept["parent"] = forgetting.renumbered("spans", kept["parent"])

    def _apply(self, events: Array) -> None:
        begun = events[events["step"] == SpanStep.BEGINS]
        context = self._identities.contexts(begun["context"])
        begun, context = begun[context != NONE], context[context != NONE]
        rows = self._numbering.rows(begun["span"])
        more = max(rows.max(initial=NONE) + 1 - len(self.values), 0)
        spans = self.values = np.append(self.values, np.zeros(more, _SPAN))
        parent = self.find(begun["parent"])
        for column, values in {
            "begin_time": begun["timestamp"] - self._origin,
            "end_time": NONE,
            "context": context,
            "parent": np.where(parent < rows, parent, NONE),
            "name": begun["name"],
            "kind": begun["kind"],
        }.items():
            spans[column][rows] = values
        # Of those that assign to one row, the last wins.
        for step in (SpanStep.GETS_FALLBACK, SpanStep.GETS_NAME, SpanStep.ENDS):
            later = events[events["step"] == step]
            rows = self.find(later["span"])
            later, rows = later[rows != NONE], rows[rows != NONE]
            if step == SpanStep.ENDS:
                first = np.flatnonzero(spans["end_time"][rows] == NONE)[::-1]
                spans["end_time"][rows[first]] = later["timestamp"][first] - self._origin
            else:
                is_better = spans["named_by"][rows] <= step
                spans["name"][rows[is_better]] = later["name"][is_better]
                spans["named_by"][rows[is_better]] = step
