"""The text of a profile's lines."""

from functools import cache

import numpy as np

from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import ProfileData
from cutaway.symbols.sources import find_content, split_lines


class SourceText:
    def __init__(self, profile: ProfileData) -> None:
        self._profile = profile
        self.lines = cache(self._read)

    def _read(self, source: int) -> list[str]:
        sources = self._profile.sources
        if source == NONE:
            return []
        content = sources.content[source] or find_content(
            sources.path[source], sources.digest[source]
        )
        return split_lines(content or b"")

    def line(self, source: int, number: int) -> str | None:
        lines = self.lines(source)
        return lines[number - 1] if 0 < number <= len(lines) else None

    def of_frames(self, frame: Array) -> Array:
        frames = self._profile.frames
        source, line = frames.source[frame], frames.line[frame]
        result = np.full(len(frame), None, object)
        for each, rows in rows_by(source).items():
            if lines := self.lines(each):
                result[rows] = [
                    lines[n - 1].strip() if 0 < n <= len(lines) else None
                    for n in line[rows].tolist()
                ]
        return result
