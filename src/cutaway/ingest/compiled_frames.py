"""Frames for the functions that LLVM compiled while the program ran, which are mostly numba's."""

import os
from bisect import bisect_right
from functools import cache

from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.source_files import SourceFiles
from cutaway.ingest.wrappers import Wrappers
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, Role
from cutaway.model.text import decode, storable
from cutaway.spool.facts import CompiledFunction
from cutaway.spool.records import SPACE_TAG_SHIFT
from cutaway.spool.session import Session
from cutaway.symbols.demangling import demangle
from cutaway.symbols.numba_names import Definition, definitions, lifted_names, numba_name
from cutaway.symbols.origins import Origin, Origins

_NOWHERE = Definition(NONE, NONE, NONE)
_OF_NO_MODULE = Origin("[jit]", "[jit]", False)


class CompiledFrames:
    def __init__(
        self, code: CodeBuilder, sources: SourceFiles, origins: Origins, wrappers: Wrappers
    ) -> None:
        self._code, self._sources, self._origins, self._wrappers = code, sources, origins, wrappers
        self._definitions = cache(lambda source: definitions(sources.content(source) or b""))

    def frames(self, known: KnownFacts, session: Session, raw_frames: list[int]) -> dict[int, int]:
        """For those of the bare addresses that lie in such a function."""
        by_start = {fact.start: fact for fact in known.in_time_order(CompiledFunction)}
        starts, frames = sorted(by_start), {}
        for raw in raw_frames if starts else ():
            start = starts[bisect_right(starts, raw) - 1]
            if 0 <= raw - start < by_start[start].size:
                frames[raw] = self._frame(by_start[start], session, raw % (1 << SPACE_TAG_SHIFT))
        return frames

    def _frame(self, fact: CompiledFunction, session: Session, address: int) -> int:
        symbol = decode(fact.symbol)
        if not (own := numba_name(symbol)):
            return self._add(address, demangle(symbol), _OF_NO_MODULE)
        parts, lifted = own.parts, list[str]()
        if parts[0] == "<dynamic>":
            parts, lifted = lifted_names(own, numba_name(decode(fact.lifted_from)))
        if not fact.file or parts == ["numba"]:
            origin = Origin(parts[0], parts[0], is_user=parts[0] == "__main__")
            frame = self._add(address, ".".join(parts + lifted), origin)
        else:
            path = os.path.normpath(os.path.join(session.directory, fact.file))
            origin, inner = self._origins.of_python(path), parts[fact.module_parts :]
            seen_at = (fact.timestamp - session.monotonic_start) / 1e9
            source = self._sources.add(
                path, session.running_since or (session.run.started_at or 0) + seen_at
            )
            place = self._definitions(source).get(".".join(inner), _NOWHERE)
            frame = self._add(
                address, ".".join([origin.module, *inner, *lifted]), origin, path, source, place
            )
        if own.is_wrapper:
            self._wrappers.add(frame)
        return frame

    def _add(
        self,
        address: int,
        name: str,
        origin: Origin,
        path: str | None = None,
        source: int = NONE,
        place: Definition = _NOWHERE,
    ) -> int:
        """numba keeps no lines, so all of a function's cost stands at its `def`."""
        module = self._code.modules.add(
            name=storable(origin.module),
            path=path and storable(path),
            package=storable(origin.package),
        )
        function = self._code.functions.add(
            name=storable(name),
            module=module,
            kind=Kind.NATIVE.value,
            role=(Role.USER if origin.is_user else Role.LIBRARY).value,
            source=source,
            first_line=place.first_line,
            last_line=place.last_line,
        )
        return self._code.frames.add(
            function=function, source=source, line=place.def_line, address=address, inline_depth=0
        )
