"""The rows of contexts: one for each thread's own work, and one for each that the agent told of."""

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.journal import Journal, LoggedArray
from cutaway.ingest.numbering import Numbering
from cutaway.model.columnar import NONE, Array

_CONTEXT = np.dtype(
    [
        ("thread", "i4"),
        # As the agent gave them.
        ("task", "u4"),
        ("span", "u4"),
        ("labels", "u4"),
        ("span_kind", "u1"),
        ("has_single_span", "?"),
    ]
)


class ContextRows:
    def __init__(self, journal: Journal) -> None:
        self._numbering = Numbering(journal, "context_ids")
        self._rows = LoggedArray(journal, "contexts", _CONTEXT)
        self._threads = self._with_no_thread()

    @property
    def values(self) -> Array:
        return self._rows.values

    @property
    def ids(self) -> Array:
        return self._numbering.ids

    def _with_no_thread(self) -> Array:
        """The last is for NONE."""
        return np.append(self.values["thread"], np.int32(NONE))

    def add(self, ids: Array, thread: Array, told: Array | None = None) -> None:
        """`told` has their records, unless they are the threads' own."""
        is_new = (thread != NONE) & (self.find(ids) == NONE)
        first = np.flatnonzero(is_new)[np.sort(np.unique(ids[is_new], return_index=True)[1])]
        if not len(first):
            return
        self._numbering.rows(ids[first])
        new = np.zeros(len(first), _CONTEXT)
        new["thread"] = thread[first]
        if told is not None:
            for name in ("task", "span", "labels", "span_kind", "has_single_span"):
                new[name] = told[name][first]
        self._rows.extend(new)
        self._threads = self._with_no_thread()

    def find(self, ids: Array) -> Array:
        """NONE for one that is not this recording's."""
        return self._numbering.find(ids)

    def thread_of(self, context: Array) -> Array:
        result: Array = self._threads[context]
        return result

    def forget(self, forgetting: Forgetting) -> None:
        self._numbering.keep(forgetting.is_kept["contexts"])
        kept = self._rows.values = forgetting.kept_of("contexts", self.values)
        kept["thread"] = forgetting.renumbered("threads", kept["thread"])
        self._threads = self._with_no_thread()
