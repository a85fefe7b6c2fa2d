"""Names the stacks that the walkers wrote, as ingest does for a recording."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from cutaway.dump.result import Frame
from cutaway.dump.variables import Variables
from cutaway.ingest.frame_names import FrameNames
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.lives import read_processes
from cutaway.ingest.program import read_origins
from cutaway.ingest.stacks import StackRows
from cutaway.model.columnar import NONE
from cutaway.model.living import start_of
from cutaway.model.profile import Contexts, Kind, ProfileData, Role, Threads
from cutaway.model.run import Run
from cutaway.model.store import Store
from cutaway.query.frame_modes import shown_stacks
from cutaway.query.query import FrameMode
from cutaway.spool.extents import SpoolReader
from cutaway.spool.records import Node
from cutaway.spool.session import Session
from cutaway.symbols.sources import split_lines

_LONGEST_SOURCE_LINE = 300


def session_of(pid: int) -> Session:
    session = Session("", Run(), "/", time.monotonic_ns(), None)
    with suppress(OSError, IndexError):
        session.running_since = start_of(pid)
        session.directory = os.readlink(f"/proc/{pid}/cwd")
    return session


class Stacks:
    def __init__(self, spool: int, session: Session, ids: list[int]) -> None:
        journal, reader = Journal(None, is_writing=False), SpoolReader(spool, None)
        self.known = KnownFacts(journal, 0)
        self.rows = StackRows(journal, lambda: self._names(session))
        reader.look()
        reader.line_up({}, is_over=True)
        while part := reader.next_slice():
            self.known.add(part.facts)
            self.rows.add_nodes(part.arrays[Node])
            if part.is_last:
                break
        self.processes = read_processes(self.known, session)[0]
        rows = self.rows.rows(np.array(ids, np.uint64))
        self.row_of: dict[int, int] = dict(zip(ids, rows.tolist(), strict=True))
        self.rows.name_ahead()

    def _names(self, session: Session) -> FrameNames:
        origins = read_origins(self.known, session, self.processes)
        return FrameNames(self.known, session, origins, embeds=False)

    def shown(self, mode: FrameMode) -> "ShownFrames":
        """After this, `rows` is of no more use."""
        profile = ProfileData(
            Run(),
            self.processes,
            Threads.of(),
            **self.rows.finish(),
            contexts=Contexts.of(),
            store=cast(Store, None),  # There are no events.
        )
        return ShownFrames(profile, mode, self.rows.names)


class ShownFrames:
    def __init__(self, profile: ProfileData, mode: FrameMode, names: FrameNames) -> None:
        self._shown = shown_stacks(profile, mode)
        self._profile = self._shown.profile
        self._lines = cache(lambda source: split_lines(names.sources.content(source) or b""))
        self._frame, self._path = cache(self._describe), cache(self._walk)

    def of(self, row: int, variables: list[Variables]) -> tuple[Frame, ...]:
        """`variables` has those of every Python frame, shown or not, or else nothing."""
        frames, python_indexes = self._path(row)
        if not variables:
            return frames
        return tuple(
            replace(frame, locals=variables[index]) if 0 <= index < len(variables) else frame
            for frame, index in zip(frames, python_indexes, strict=True)
        )

    def _walk(self, row: int) -> tuple[tuple[Frame, ...], list[int]]:
        stacks, frames, python_indexes, python_count = self._profile.stacks, [], [], 0
        while row != NONE:
            frame = self._frame(int(stacks.frame[row]))
            if self._shown.is_shown[row]:
                frames.append(frame)
                python_indexes.append(python_count if frame.kind == Kind.PYTHON else NONE)
            python_count += frame.kind == Kind.PYTHON
            row = stacks.parent[row]
        if not frames:
            return (self._frame(int(self._shown.frame[-1])),), [NONE]
        return tuple(frames), python_indexes

    def _describe(self, frame: int) -> Frame:
        profile = self._profile
        function, source = profile.frames.function[frame], int(profile.frames.source[frame])
        line = int(profile.frames.line[frame])
        lines = self._lines(source) if source != NONE and line > 0 else []
        return Frame(
            function=profile.functions.name[function],
            kind=profile.functions.kind[function],
            module=profile.modules.name[profile.functions.module[function]],
            is_mine=profile.functions.role[function] == Role.USER,
            file=profile.sources.path[source] if source != NONE else None,
            line=line if line > 0 else None,
            source=lines[line - 1].strip()[:_LONGEST_SOURCE_LINE]
            if 0 < line <= len(lines)
            else None,
        )
