"""Frames for (code object, bytecode offset) pairs."""

import math
import os
import sys
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cutaway.ingest.generated_code import Generated, GeneratedCode, Method, defines
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.source_files import SourceFiles
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, Role
from cutaway.model.text import decode, storable
from cutaway.spool import facts
from cutaway.spool.records import WHOLE_FUNCTION
from cutaway.spool.session import Session
from cutaway.symbols import python_code
from cutaway.symbols.origins import Origin, Origins


class _Code(NamedTuple):
    function: int
    source: int
    # Arrays take a ninth of the memory of lists, and a program may have 100,000 functions.
    range_ends: Sequence[int]
    range_lines: Sequence[int]
    offsets: Sequence[int]


class _File(NamedTuple):
    path: str
    origin: Origin
    frozen_at: float = math.inf


class PythonFrames:
    def __init__(
        self,
        known: KnownFacts,
        session: Session,
        code: CodeBuilder,
        sources: SourceFiles,
        origins: Origins,
    ) -> None:
        self._session = session
        self._code = code
        self._sources = sources
        self._described: dict[tuple[object, ...], _Code] = {}
        self._describe = cache(self._describe_once)
        self._origins = origins
        self._file = cache(self._find_file)
        self._qualified_names = cache(
            lambda source: python_code.qualified_names(sources.content(source) or b"")
        )
        self.use_facts(known)

    def use_facts(self, known: KnownFacts) -> None:
        self._facts = known.by(facts.Code, "id")
        self._builtins = known.by(facts.Builtin, "id")
        self._generated = GeneratedCode(known)
        self._first_of_file = known.by(facts.Code, "file")

    def knows(self, code_id: int) -> bool:
        return code_id in self._facts or code_id in self._builtins

    def frame(self, code_id: int, offset: int) -> int | None:
        if builtin := self._builtins.get(code_id):
            return self._builtin(decode(builtin.module), decode(builtin.name))
        if code_id not in self._facts:
            return None
        code = self._describe(code_id)
        if offset == WHOLE_FUNCTION:
            line = self._facts[code_id].first_line
            return self._code.frames.add(function=code.function, source=code.source, line=line)
        if code.offsets:  # A caller may point into its call instruction's cache.
            offset = code.offsets[max(bisect_right(code.offsets, offset) - 1, 0)]
        line_range = bisect_right(code.range_ends, offset)
        return self._code.frames.add(
            function=code.function,
            source=code.source,
            line=_line_at(code.range_lines, line_range),
            address=offset,
        )

    def _builtin(self, module: str, name: str) -> int:
        top = module.partition(".")[0]
        function = self._code.functions.add(
            name=f"{module}.{name}",
            module=self._code.modules.add(
                name=module, package="python" if top in sys.stdlib_module_names else top
            ),
            kind=Kind.NATIVE.value,
            role=Role.LIBRARY.value,
        )
        return self._code.frames.add(function=function)

    def source_of(self, code_id: int) -> int:
        return self._describe(code_id).source if code_id in self._facts else NONE

    def _describe_once(self, code_id: int) -> _Code:
        """Generated code has an id of its own in each process, though it may be the same."""
        fact = self._facts[code_id]
        generated = self._generated.about(fact)
        key = (fact._replace(timestamp=0, id=0, bytecode=b""), len(fact.bytecode), generated)
        if key not in self._described:
            self._described[key] = self._describe_code(fact, generated)
        return self._described[key]

    def _describe_code(self, fact: facts.Code, generated: Generated) -> _Code:
        name, minor, first_line = fact.name, fact.minor, fact.first_line
        file = self._file(fact.file, generated.cell)
        if generated.text and defines(generated.text, name, first_line):
            source = self._sources.add_text(file.path, generated.text)
        else:
            compiled_at = self._wall_clock_at_first_sight(fact)
            source = self._sources.add(file.path, min(compiled_at, file.frozen_at))
        if minor == 10:
            name = self._qualified_names(source).get((name, first_line), name)
        is_user = file.origin.is_user
        if (method := generated.method) and method.name != name:
            # A decorator wrote it, unless its name only lacks the class, as all do in 3.10.
            is_user &= minor == 10 and method.name.endswith(f".{name}")
            name, file = method.name, file if is_user else self._home_of(method)
        lines = python_code.decode_lines(fact.line_table, first_line, minor)
        bytecode, offsets = python_code.without_caches(fact.bytecode, minor, lines.ends)
        module = self._code.modules.add(
            name=storable(file.origin.module),
            path=storable(file.path),
            package=storable(file.origin.package),
        )
        function = self._code.functions.add(
            (module, source, name, first_line),
            name=storable(f"{file.origin.module}.{name}"),
            module=module,
            kind=Kind.PYTHON.value,
            role=(Role.USER if is_user else Role.LIBRARY).value,
            source=source,
            first_line=first_line,
            last_line=max(lines.lines + [first_line]),
            python_minor=minor,
            bytecode=bytecode,
            line_table=fact.line_table,
        )
        return _Code(
            function, source, *(array("i", each) for each in (lines.ends, lines.lines, offsets))
        )

    def _find_file(self, name: str, cell: int | None) -> _File:
        """`name` is the file's as the interpreter has it."""
        if cell is not None:
            return _File(f"<cell {cell}>", Origin(f"cell {cell}", "notebook", True))
        if name.startswith("<"):
            return _File(name, self._origins.of_python(name))
        frozen = self._origins.frozen
        if frozen and (relative := frozen.relative(name)):
            path = frozen.source_of(relative)
            origin = self._origins.of_python(relative)
            return _File(path, origin, frozen.frozen_at) if path else _File(relative, origin, 0)
        path = os.path.normpath(os.path.join(self._session.directory, name))
        return _File(path, self._origins.of_python(path))

    def _home_of(self, method: Method) -> _File:
        if method.file:
            return self._file(method.file, None)
        return _File(f"<{method.module}>", Origin(method.module, method.module, False))

    def _wall_clock_at_first_sight(self, fact: facts.Code) -> float:
        if self._session.running_since:
            return self._session.running_since
        elapsed = self._first_of_file[fact.file].timestamp - self._session.monotonic_start
        return (self._session.run.started_at or 0) + elapsed / 1e9


def _line_at(lines: Sequence[int], line_range: int) -> int:
    """An instruction of the compiler's own, such as a loop's jump, goes with the line before it."""
    earlier = range(min(line_range, len(lines) - 1), -1, -1)
    return next((lines[index] for index in earlier if lines[index] > 0), NONE)
