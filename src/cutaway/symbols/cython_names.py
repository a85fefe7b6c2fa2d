"""What the author called a function that Cython has turned into C.

A symbol is `__pyx_KIND_`, then each enclosing scope as LENGTH NAME `_`, and then the function. That
may have a serial number before it, which looks like a length.
"""

import re
from typing import NamedTuple

from cutaway.symbols.numba_names import PARALLEL_LOOP

_OF_AUTHOR = re.compile(
    r"(?:__pyx_fuse_[\d_]*?)?__pyx_(?P<kind>pw|pf|f|gb|getprop|setprop|specialmethod)_"
    r"(?:___pyx_pw_)?(?P<rest>\d.*)"
)
_IN_CPP = re.compile(r"_ZL?(\d{1,4})(?=__[pP]yx_)")
_NUMBER = re.compile(r"\d{1,4}")
_FUSED = re.compile(r"^__pyx_fuse_[\d_]*\d")
_LAMBDA = re.compile(r"(__pyx_lambda_funcdef_\w*?)?lambda\d*")
_GENERATOR_EXPRESSION = re.compile(r"genexpr\d*")
_WITHOUT_WRAPPER = re.compile(r"genexpr\d*|__[a-z]+__")
"""They have none, or it may have been inlined into a slot of the type."""
_SLOTS = ("getprop", "setprop", "specialmethod")
_ACCESSORS = {"getprop": ["__get__"], "setprop": ["__set__"]}


class CythonName(NamedTuple):
    name: str
    is_wrapper: bool
    """It may call another C function that stands for the same one of the author's."""
    serial: str = ""
    """Tells apart lambdas and others that have no name."""
    has_lines: bool = True
    """Some wrappers stand far from the author's code, after a comment that is not about them."""


def c_name(symbol: str) -> str:
    """Without what a C++ compiler adds to Cython's names."""
    found = _IN_CPP.match(symbol)
    return symbol[found.end() : found.end() + int(found[1])] if found else symbol


class CythonNames:
    def __init__(self, binary_name: str, symbols: list[str]) -> None:
        """`symbols` are those of the binary's functions."""
        self._short_module = binary_name.partition(".")[0]
        parsed = (_OF_AUTHOR.match(c_name(each).partition(".")[0]) for each in symbols)
        wrappers = [each["rest"] for each in parsed if each and each["kind"] == "pw"]
        self._wrapped: dict[tuple[tuple[str, ...], int], str] = {}
        """The name of each function that Python can call, by its scopes and serial number."""
        for scopes, serial, name in (_readings(each)[-1] for each in wrappers):
            self._wrapped[scopes, serial] = name
        modules = (
            scopes[: scopes.index(self._short_module) + 1]
            for scopes, _ in self._wrapped
            if self._short_module in scopes
        )
        self._module = ".".join(next(modules, [self._short_module]))

    def name_of(self, symbol: str) -> CythonName | None:
        plain = c_name(symbol).partition(".")[0]
        if not (found := self._name_of(plain)):
            return None
        if "._omp_fn." in symbol:
            return CythonName(f"{found.name}.{PARALLEL_LOOP}", False, symbol.rpartition(".")[2])
        return found

    def _name_of(self, symbol: str) -> CythonName | None:
        if symbol.startswith("__pyx_pymod_exec_"):
            return CythonName(f"{self._module}.<module>", False)
        if _LAMBDA.fullmatch(symbol) and symbol.startswith("__pyx_"):
            return CythonName(f"{self._module}.<lambda>", False, symbol.rpartition("_")[2])
        if not (found := _OF_AUTHOR.fullmatch(symbol)):
            return None
        kind, readings = found["kind"], _readings(found["rest"])
        scopes, serial, name = readings[-1]
        unnumbered_scopes, unnumbered = _without_serial(found["rest"])
        if kind in ("f", "getprop", "setprop"):
            scopes, name = unnumbered_scopes, unnumbered
        elif kind == "pf":
            # Its wrapper has the next number, and the first of a scope has no number at all.
            is_first = self._wrapped.get((unnumbered_scopes, 1)) == unnumbered
            if is_first or _WITHOUT_WRAPPER.fullmatch(unnumbered):
                scopes, name = unnumbered_scopes, unnumbered
        elif kind == "gb":
            # A generator's body comes after its wrapper, and only that has its name.
            if not (wrapped := self._wrapped.get((scopes, serial - 1))):
                return CythonName(".".join([*scopes, "<genexpr>"]), False, name)
            name = wrapped
        if _LAMBDA.fullmatch(unnumbered):
            name = unnumbered
        if _LAMBDA.fullmatch(name):
            return CythonName(f"{self._module}.<lambda>", True, name.rpartition("_")[2])
        name = "<genexpr>" if _GENERATOR_EXPRESSION.fullmatch(name) else _FUSED.sub("", name)
        name = ".".join([*scopes, name, *_ACCESSORS.get(kind, [])])
        return CythonName(name, kind in ("pw", "pf", *_SLOTS), has_lines=kind not in _SLOTS)


def _readings(rest: str) -> list[tuple[tuple[str, ...], int, str]]:
    """As (scopes, serial number, name), with more and more of it taken for scopes."""
    readings: list[tuple[tuple[str, ...], int, str]] = []
    scopes: tuple[str, ...] = ()
    at = 0
    while number := _NUMBER.match(rest, at):
        readings.append((scopes, int(number[0]), rest[number.end() :]))
        at = number.end() + int(number[0]) + 1
        if rest[at - 1 : at] != "_":
            break
        scopes += (rest[number.end() : at - 1],)
    return readings


def _without_serial(rest: str) -> tuple[tuple[str, ...], str]:
    scopes, length, name = _readings(rest)[-1]
    if name[length : length + 1] == "_":
        return (*scopes, name[:length]), name[length + 1 :]
    return scopes, f"{length}{name}"
