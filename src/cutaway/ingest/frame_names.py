"""Names for the spool's frames. Each is named once, and only when it is asked for."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cutaway.ingest.address_frames import address_frames, jit_frame
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.native_frames import NativeFrames
from cutaway.ingest.python_frames import PythonFrames
from cutaway.ingest.source_files import SourceFiles
from cutaway.ingest.stack_marks import unmark_entry_functions
from cutaway.ingest.wrappers import Wrappers
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array, ColumnBuilder, new_rows
from cutaway.model.profile import Frames, Marker
from cutaway.spool.decoding import kind_of, offset_of, owner_of
from cutaway.spool.facts import CompiledFunction
from cutaway.spool.records import UNKNOWN_OFFSET, WHOLE_FUNCTION, FrameKind, FrameMarker
from cutaway.spool.session import Session
from cutaway.symbols.origins import Origins

if TYPE_CHECKING:
    from cutaway.ingest.compiled_frames import CompiledFrames

RAW_FRAME = np.dtype([("frame", "u8"), ("offset_in_function", "u4")])
_MARKERS: dict[int, Marker] = {
    FrameMarker.PATH_LIMIT: Marker.PATH_LIMIT,
    FrameMarker.OTHER_THREAD: Marker.OTHER_THREAD,
    FrameMarker.OTHER_PROCESS: Marker.OTHER_PROCESS,
}


class Place(NamedTuple):
    """One named frame, for those who look at single stacks before the tables are whole."""

    function: dict[str, Any]
    """Its row so far."""
    module: str
    source: int
    line: int
    address: int


@dataclass
class Chains:
    """A raw frame is a chain of named ones, outermost first: several if functions were inlined."""

    start: Array
    length: Array
    """0 for a raw frame that has not been named."""
    frames: Array


class FrameNames:
    def __init__(self, known: KnownFacts, session: Session, origins: Origins, embeds: bool) -> None:
        self._known, self._session, self.origins = known, session, origins
        self._frames = ColumnBuilder(Frames)
        self.code = CodeBuilder(self._frames)
        self.sources = SourceFiles(self.code, session, embeds, origins.root)
        self.wrappers = Wrappers()
        # Where calls are counted, a wrapper's and its body's must not be added up.
        wrappers = None if "calls" in session.run.methods else self.wrappers
        self.native = NativeFrames(known, self.code, self.sources, origins, wrappers)
        self.python = PythonFrames(known, session, self.code, self.sources, origins)
        self._start, self._length = np.zeros((2, 0), np.int32)
        self._chained = array("i")
        self._earlier: dict[tuple[int, int], list[int]] | None = None

    @cached_property
    def _compiled(self) -> "CompiledFrames":
        from cutaway.ingest.compiled_frames import CompiledFrames

        return CompiledFrames(self.code, self.sources, self.origins, self.wrappers)

    def begin_again(self, known: KnownFacts, session: Session) -> None:
        """For another reading of the same spool, whose raw frames may have other rows."""
        self._known, self._session, self._earlier = known, session, self._earlier or {}
        self.native.use_facts(known)
        self.python.use_facts(known)
        unmark_entry_functions(self.code)
        self._start, self._length = np.zeros((2, 0), np.int32)
        self._chained = array("i")

    def chains(self) -> Chains:
        return Chains(self._start, self._length, np.array(self._chained, np.int32))

    def part(self, frames: Array, functions: Array) -> tuple[CodeBuilder, Array]:
        """A copy with these frames in their order, their functions, and some more. Also gives the
        new row of each function."""
        chosen, rows = self._frames.take(frames), self.code.functions.rows
        is_wanted = np.zeros(len(rows), bool)
        is_wanted[chosen.function] = is_wanted[functions[functions != NONE]] = True
        new_function = new_rows(is_wanted)
        chosen.function[:] = new_function[chosen.function]
        code = CodeBuilder(ColumnBuilder(Frames, chosen))
        code.modules, code.sources = self.code.modules, self.code.sources
        code.functions.rows += [rows[row].copy() for row in np.flatnonzero(is_wanted).tolist()]
        return code, new_function

    def has_named(self, raw_frame: int) -> bool:
        return raw_frame < len(self._length) and self._length[raw_frame] > 0

    def name(self, raw_frames: Array, wanted: Array, is_final: bool = False) -> None:
        """Bare addresses wait for the end, since a JIT writes its map of them as it goes. Others
        wait for their code's fact, which another thread may have written to a later slice."""
        if more := len(raw_frames) - len(self._start):
            self._start, self._length = (
                np.append(each, np.zeros(more, np.int32)) for each in (self._start, self._length)
            )
        # Without an option, np.unique would import numpy.ma, which takes 9 ms.
        new, _ = np.unique(wanted[self._length[wanted] == 0], return_counts=True)
        kind = kind_of(raw_frames["frame"][new])
        native = raw_frames["frame"][new[kind == FrameKind.NATIVE]]
        self.native.prepare(sorted(set(owner_of(native).tolist())))
        bare = raw_frames["frame"][new[kind == FrameKind.ADDRESS]].tolist() if is_final else []
        may_be_compiled = bare and self._known.of(CompiledFunction)
        addresses = (
            self._compiled.frames(self._known, self._session, bare) if may_be_compiled else {}
        )
        if bare := [frame for frame in bare if frame not in addresses]:
            addresses |= address_frames(self._known, self._session, self.code, bare)
        for row in new if is_final else new[kind != FrameKind.ADDRESS]:
            frame, offset_in_function = raw_frames[row].item()
            if not (is_final or self._is_told(frame)):
                continue
            chain = (
                [addresses[frame]] if frame in addresses else self._chain(frame, offset_in_function)
            )
            self._start[row], self._length[row] = len(self._chained), len(chain)
            self._chained.extend(chain)

    def _is_told(self, frame: int) -> bool:
        if kind_of(frame) == FrameKind.PYTHON:
            return self.python.knows(owner_of(frame))
        return kind_of(frame) != FrameKind.NATIVE or self.native.knows(owner_of(frame))

    def places(self, row: int) -> Iterator[Place]:
        """Of a raw frame that has been named, innermost first."""
        start = self._start[row]
        for frame in map(self._frames.row, self._chained[start : start + self._length[row]][::-1]):
            function = self.code.functions.rows[frame["function"]]
            module = self.code.modules.rows[function["module"]]["name"]
            yield Place(function, module, frame["source"], frame["line"], frame["address"])

    def function_of(self, code_id: int) -> int:
        """For code or a built-in. NONE if there is no such id."""
        frame = self.python.frame(code_id, WHOLE_FUNCTION)
        return NONE if frame is None else self._frames.value("function", frame)

    def outermost_name(self, row: int) -> str:
        if row == NONE or not self._length[row]:
            return ""
        function = self._frames.value("function", self._chained[self._start[row]])
        return str(self.code.functions.rows[function]["name"])

    def _chain(self, frame: int, offset_in_function: int) -> list[int]:
        if self._earlier is None or not self._is_told(frame):
            return self._new_chain(frame, offset_in_function)
        if (raw := (frame, offset_in_function)) not in self._earlier:
            self._earlier[raw] = self._new_chain(*raw)
        return self._earlier[raw]

    def _new_chain(self, frame: int, offset_in_function: int) -> list[int]:
        kind, owner, offset = kind_of(frame), owner_of(frame), offset_of(frame)
        if kind == FrameKind.NATIVE:
            is_known = offset_in_function != UNKNOWN_OFFSET
            return self.native.frames(
                owner, offset, offset - offset_in_function if is_known else NONE
            )
        if kind == FrameKind.PYTHON and (found := self.python.frame(owner, offset)) is not None:
            return [found]
        if kind == FrameKind.MARKER and offset == FrameMarker.JIT:
            return [jit_frame(self.code)]
        marker = _MARKERS.get(offset) if kind == FrameKind.MARKER else None
        return [self.code.marker(marker or Marker.CUT)]


class KeptNames:
    """For one who reads a running recording again and again, where naming is most of the cost."""

    def __init__(self) -> None:
        self._names: FrameNames | None = None
        self._known: KnownFacts | None = None
        self._spool_path = ""

    def instead_of(self, new: FrameNames, known: KnownFacts, session: Session) -> FrameNames:
        kept = self._names
        if not (
            kept
            and self._spool_path == session.spool_path
            and kept.origins.agrees_with(new.origins)
        ):
            kept = new
        if kept is new or known is not self._known:
            kept.begin_again(known, session)
        self._names, self._known, self._spool_path = kept, known, session.spool_path
        return kept
