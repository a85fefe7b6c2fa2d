"""The names of a store's files. They tell whose slices a file has, and of what time.

    2027-01-02/14/web-3.5f0c9e21a7b4.1798898400000-1798898460000.parquet

That is the day and hour of its start in UTC, the host, the recorder, and its stretch in
milliseconds since 1970. The slices in a file all begin in that hour.
"""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple, Self

MILLISECOND, HOUR = 10**6, 3600 * 10**9
LONGEST_SLICE = HOUR
DAY_PATTERN = r"\d{4}-\d\d-\d\d"
_NAME = re.compile(
    rf"{DAY_PATTERN}/\d\d/(?P<host>[\w-]+)\.(?P<recorder>[0-9a-f]{{12}})"
    r"\.(?P<begin>\d{13})-(?P<end>\d{13})\.parquet",
    re.ASCII,
)


def new_recorder_id() -> str:
    return os.urandom(6).hex()


def host_in_names(host: str) -> str:
    """Several hosts may come to the same."""
    return re.sub(r"[^a-z0-9-]", "_", host.lower())[:64] or "_"


def folder_of(moment: int) -> str:
    return _folder_of_hour(moment // HOUR)


@lru_cache(64)
def _folder_of_hour(hour: int) -> str:
    return f"{datetime.fromtimestamp(hour * 3600, UTC):%Y-%m-%d/%H}"


class FileName(NamedTuple):
    host: str
    recorder: str
    begin: int
    end: int
    """In nanoseconds since 1970, rounded down to milliseconds."""

    @classmethod
    def of(cls, host: str, recorder: str, begin: int, end: int) -> Self:
        return cls(
            host_in_names(host), recorder, begin - begin % MILLISECOND, end - end % MILLISECOND
        )

    @classmethod
    def parse(cls, path: str) -> Self | None:
        """None for a file that no recorder has named."""
        if not (match := _NAME.fullmatch(path)):
            return None
        begin, end = (int(match[edge]) * MILLISECOND for edge in ("begin", "end"))
        name = cls(match["host"], match["recorder"], begin, end)
        return name if begin <= end and name.path == path else None

    @property
    def path(self) -> str:
        stretch = f"{self.begin // MILLISECOND:013}-{self.end // MILLISECOND:013}"
        return f"{folder_of(self.begin)}/{self.host}.{self.recorder}.{stretch}.parquet"

    def covers(self, other: "FileName") -> bool:
        is_within = self.begin <= other.begin and other.end <= self.end
        return self.recorder == other.recorder and is_within


def without_covered(names: Iterable[FileName]) -> list[FileName]:
    """Compaction writes a joined file before it deletes the parts, so both may be there."""
    kept: list[FileName] = []
    for name in sorted(names, key=lambda each: (each.recorder, each.begin, -each.end)):
        if not (kept and kept[-1].covers(name)):
            kept.append(name)
    return kept
