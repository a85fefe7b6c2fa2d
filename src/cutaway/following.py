"""Reading a recording again and again while it grows."""

import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from cutaway.ingest.frame_names import KeptNames
from cutaway.loading import is_unfinished, open_profile
from cutaway.model.profile import ProfileData
from cutaway.symbols.ownership import with_mine
from cutaway.unfinished import open_unfinished

_SHORTEST_INTERVAL = 1.0
_SHARE_OF_A_PROCESSOR = 0.15


class Following:
    """A reading takes only what ingest has left in the spool, and names only new frames."""

    def __init__(self, path: Path, mine: Sequence[str] = ()) -> None:
        self._path, self._mine, self._names = path, mine, KeptNames()
        self.is_finished = False
        self._due_at, self._cpu_time = 0.0, time.process_time()
        self._costs = deque([0.0], 2)

    @property
    def seconds_until_due(self) -> float:
        return max(self._due_at - time.monotonic(), 0)

    def read(self) -> ProfileData:
        began = time.monotonic()
        try:
            if is_unfinished(self._path):
                return with_mine(open_unfinished(self._path, self._names), self._mine)
            profile = with_mine(open_profile(self._path), self._mine)
            self.is_finished, self._names = True, KeptNames()
            return profile
        finally:
            self._due_at = began + self._interval()

    def _interval(self) -> float:
        """A round's cost includes its views. One dear round, such as the first, delays nothing."""
        before, self._cpu_time = self._cpu_time, time.process_time()
        self._costs.append(self._cpu_time - before)
        return max(min(self._costs) / _SHARE_OF_A_PROCESSOR, _SHORTEST_INTERVAL)
