"""Frames for (binary, address) pairs: several where functions were inlined."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from cutaway.ingest.cython_places import CythonPlaces, is_cython_runtime
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.source_files import SourceFiles
from cutaway.ingest.wrappers import Wrappers
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, Marker, Role
from cutaway.model.text import storable
from cutaway.spool.facts import Module, ModuleRole, Patching
from cutaway.symbols import elf
from cutaway.symbols.demangling import demangle
from cutaway.symbols.native import Place, Symbols
from cutaway.symbols.origins import Origins
from cutaway.symbols.paths import is_dependency_source
from cutaway.symbols.runtimes import is_native_runtime, is_runtime_binary

if TYPE_CHECKING:
    from cutaway.symbols.cython_names import CythonName

_PYTHON_API = re.compile(r"_?Py[A-Z_]")
_WITH_CYTHON = ("numpy.", "cpython.", "libc.", "libcpp.")
"""Declarations with inline functions, which become part of the module that imports them."""
_VDSO_INTERNALS = "[kernel clock]"


class _Build(NamedTuple):
    path: str
    identity: str


@dataclass
class _Binary:
    module: int
    name: str
    role: Role
    holds_python: bool
    built_at: float
    symbols: Symbols
    cython: CythonPlaces
    homes: dict[int, Place] = field(default_factory=dict)


class NativeFrames:
    def __init__(
        self,
        known: KnownFacts,
        code: CodeBuilder,
        sources: SourceFiles,
        origins: Origins,
        wrappers: Wrappers | None,
    ) -> None:
        """Without `wrappers`, each stays a function of its own."""
        self._wrappers = wrappers
        self._code = code
        self._sources = sources
        self._has_patches = False
        self._symbol_of: dict[int, str] = {}
        self._origins, self._binaries = origins, dict[_Build, _Binary]()
        self._binary_of_module: dict[int, _Binary] = {}
        self.use_facts(known)

    def use_facts(self, known: KnownFacts) -> None:
        self._modules = known.by(Module, "id")
        self._has_patches = any(fact.patched_count for fact in known.of(Patching))

    def prepare(self, module_ids: Iterable[int]) -> None:
        """Reads the symbols of several binaries at once, which can take seconds each."""
        modules = (
            self._modules.get(each) for each in module_ids if each not in self._binary_of_module
        )
        wanted = {
            build: fact
            for fact in modules
            if fact
            and fact.role != ModuleRole.AGENT
            and (build := _build(fact)) not in self._binaries
        }
        if not wanted:
            return
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            for build, symbols in zip(
                wanted, pool.map(_load_symbols, wanted, wanted.values()), strict=True
            ):
                self._add_binary(wanted[build], symbols)

    @property
    def vanished(self) -> list[str]:
        """Binaries that were deleted or rebuilt before their names could be read."""
        return [b.name for b in self._binaries.values() if not b.symbols.is_available]

    def knows(self, module_id: int) -> bool:
        return module_id in self._modules

    def _binary(self, module_id: int) -> _Binary | None:
        if module_id not in self._binary_of_module:
            fact = self._modules.get(module_id)
            if not fact or fact.role == ModuleRole.AGENT:
                return None
            if (build := _build(fact)) not in self._binaries:
                self._add_binary(fact, _load_symbols(build, fact))
            self._binary_of_module[module_id] = self._binaries[build]
        return self._binary_of_module[module_id]

    def _add_binary(self, fact: Module, symbols: Symbols) -> None:
        build = _build(fact)
        origin = self._origins.of_binary(build.path)
        holds_python = fact.role == ModuleRole.INTERPRETER
        # A program with Python linked into it has functions of its own too.
        is_interpreter = holds_python and "python" in origin.module
        is_user = origin.is_user and not is_runtime_binary(origin.module)
        role = Role.INTERPRETER if is_interpreter else Role.USER if is_user else Role.LIBRARY
        module = self._code.modules.add(
            name=storable(origin.module),
            path=storable(build.path),
            package="python" if is_interpreter else storable(origin.package),
            identity=build.identity,
        )
        name, built_at = storable(origin.module), fact.modified_at / 1e9
        cython = CythonPlaces(build.path, symbols, built_at, self._origins.root)
        self._binaries[build] = _Binary(module, name, role, holds_python, built_at, symbols, cython)

    def frames(self, module_id: int, address: int, code_start: int) -> list[int]:
        """Outermost first."""
        if not (binary := self._binary(module_id)):
            return [self._code.marker(Marker.CUT)]
        places = binary.symbols.places(address, code_start)
        if places and code_start == NONE:
            code_start = places[0].function_start
        if places and self._has_patches and address == code_start:
            # The call is of this function, whatever is inlined at its start. The calls of a part
            # must not be added to those of the function that it was split from.
            part = binary.symbols.part_suffix(address)
            places = [places[0]._replace(symbol=places[0].symbol + part)]
        if not places and _build(self._modules[module_id]).path == elf.VDSO:
            places = [Place(_VDSO_INTERNALS, None, NONE, NONE)]
        if not places:
            name = binary.cython.without_symbols.get(code_start)
            function = self._code.functions.add(
                name and (binary.module, name),
                name=name or f"{binary.name}+{'?' if code_start == NONE else hex(code_start)}",
                module=binary.module,
                kind=Kind.NATIVE.value,
                role=binary.role.value,
                is_unnamed=not name,
                address=code_start,
            )
            return [
                self._code.frames.add(
                    function=function, address=address, code_start=code_start, inline_depth=0
                )
            ]
        frames: list[int] = []
        wrapped, is_in_cython = NONE, "__pyx_" in places[0].symbol.lower()
        for place in places:
            if cython := binary.cython.name_of(place):
                function = self._cython_function(binary, place, cython)
                place = binary.cython.in_source(place)
            else:
                function = self._function(binary, place, is_in_cython)
            if function == wrapped:
                frames.pop()
            frames.append(
                self._code.frames.add(
                    function=function,
                    source=self._source(binary, place.file),
                    line=place.line,
                    address=address,
                    code_start=code_start,
                    inline_depth=len(frames),
                )
            )
            wrapped = NONE
            if cython and cython.is_wrapper and self._wrappers:
                wrapped = function
                self._wrappers.add(frames[-1])
        return frames

    def variable_at(self, module_id: int, address: int) -> tuple[str, int] | None:
        """Its name, and how far into it the address lies."""
        binary = self._binary(module_id)
        return binary.symbols.variable_at(address) if binary else None

    def _source(self, binary: _Binary, file: str | None) -> int:
        # A relative path is relative to wherever the binary was built.
        return self._sources.add(file, binary.built_at if file[0] == "/" else 0) if file else NONE

    def _cython_function(self, binary: _Binary, place: Place, cython: "CythonName") -> int:
        home = binary.cython.in_source(_home(binary, place))
        file = binary.cython.in_source(place).file
        is_borrowed = cython.name.startswith(_WITH_CYTHON)
        function = self._code.functions.add(
            (binary.module, cython.name, cython.serial if self._wrappers else place.symbol),
            name=cython.name,
            module=binary.module,
            kind=Kind.NATIVE.value,
            role=(Role.LIBRARY if is_borrowed else binary.role).value,
        )
        row = self._code.functions.rows[function]
        if row.get("source", NONE) == NONE:
            row["source"] = self._source(binary, file)
        self._note_start(function, place.function_start, home.line)
        return function

    def _function(self, binary: _Binary, place: Place, is_in_cython: bool) -> int:
        home, role = _home(binary, place), binary.role
        if is_cython_runtime(place.symbol) or (
            (binary.holds_python or is_in_cython) and _PYTHON_API.match(place.symbol)
        ):
            role = Role.INTERPRETER
        elif role == Role.USER and (
            "__pyx_" in place.symbol
            or is_native_runtime(_name(place.symbol), binary.name, home.file)
            or is_dependency_source(home.file or "")
        ):
            role = Role.LIBRARY
        function = self._code.functions.add(
            (binary.module, place.symbol, home.file),
            name=_name(place.symbol),
            module=binary.module,
            kind=Kind.NATIVE.value,
            role=role.value,
            source=self._source(binary, home.file),
        )
        self._symbol_of[function] = place.symbol
        self._note_start(function, place.function_start, home.line)
        return function

    def _note_start(self, function: int, start: int, line: int) -> None:
        """A function may be met first where it was inlined, or in its cold piece."""
        row = self._code.functions.rows[function]
        if start != NONE and (
            "address" not in row
            or NONE < line < row["first_line"]
            or row["first_line"] == NONE < line
        ):
            row |= {"address": start, "first_line": line}

    def tell_overloads_apart(self) -> None:
        rows = {function: self._code.functions.rows[function] for function in self._symbol_of}
        uses = Counter((row["module"], row["name"]) for row in rows.values())
        for function, row in rows.items():
            if uses[row["module"], row["name"]] > 1:
                row["name"] = _name(self._symbol_of[function], with_parameters=True)


def _name(symbol: str, with_parameters: bool = False) -> str:
    whole, mark, number = symbol.partition(".part.")
    return demangle(whole, with_parameters) + mark + number


def _home(binary: _Binary, place: Place) -> Place:
    """Where its function begins. For one that was inlined, only the file is known."""
    start = place.function_start
    if start != NONE and start not in binary.homes:
        binary.homes[start] = (binary.symbols.places(start, start) or [place])[0]
    return binary.homes.get(start, place._replace(line=NONE))


def _load_symbols(build: _Build, fact: Module) -> Symbols:
    """The outside sampler also gives a handle, for a file that is deleted or in a container."""
    symbols = Symbols(*build)
    if not symbols.is_available and fact.handle:
        return Symbols(os.fsdecode(fact.handle), build.identity)
    return symbols


def _build(fact: Module) -> _Build:
    path = os.fsdecode(fact.path).removesuffix(" (deleted)")
    path = elf.VDSO if path == "linux-vdso.so.1" else path
    return _Build(path, elf.identity(fact.build_id.hex(), fact.modified_at))
