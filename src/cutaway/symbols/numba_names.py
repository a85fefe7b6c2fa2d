"""The Python function behind a symbol of numba's."""

import ast
import re
from typing import NamedTuple

from cutaway.symbols import python_code

_LENGTH = re.compile(r"\d{1,4}")
_VERSION_TAG = re.compile(r"B\d+v\d")
# Other escapes cannot be told from a name such as `rotate_2d`.
_ESCAPED = re.compile(r"^_3c(\w+)_3e$")
_BEYOND_ASCII = re.compile(r"_[c-f][0-9a-f](_[89ab][0-9a-f]){1,3}")
PARALLEL_LOOP = "<parallel loop>"


class NumbaName(NamedTuple):
    parts: list[str]
    """Of its module's name, and then of its qualified one."""
    is_wrapper: bool
    """It converts arguments or loops over arrays, and may or may not have the body inlined."""


def numba_name(symbol: str) -> NumbaName | None:
    prefix, mark, rest = symbol.partition("_ZN")
    parts, at = [], 0
    while length := _LENGTH.match(rest, at):
        at = length.end() + int(length[0])
        parts.append(_unescaped(rest[length.end() : at]))
    if not (mark and len(parts) > 1 and _VERSION_TAG.match(rest, at)):
        return None
    parts = parts[1:] if parts[0] == "NumbaEnv" else parts
    is_for_python = parts[0] == "cpython" and len(parts) > 2
    return NumbaName(parts[1:] if is_for_python else parts, is_for_python or bool(prefix))


def _unescaped(part: str) -> str:
    def character(found: re.Match[str]) -> str:
        return bytes.fromhex(found[0].replace("_", "")).decode(errors="ignore") or found[0]

    return _BEYOND_ASCII.sub(character, _ESCAPED.sub(r"<\1>", part))


def lifted_names(name: NumbaName, outer: NumbaName | None) -> tuple[list[str], list[str]]:
    """For a function that numba made up: the parts of the name that it belongs to, and its own."""
    own = name.parts[-1]
    if "parfor" in own or "array_expr" in own:  # These have an address in their names.
        own = PARALLEL_LOOP if "parfor" in own else "<array expression>"
        return outer.parts if outer else ["numba"], [own]
    if own == "method":
        return (outer.parts, []) if outer else (["numba"], ["<method of a jitclass>"])
    return ["numba"], [f"<{own}>"]


class Definition(NamedTuple):
    first_line: int
    """With its decorators, as for any Python function."""
    def_line: int
    last_line: int


def definitions(source: bytes) -> dict[str, Definition]:
    """By qualified name. One that is defined twice is left out: either may be the one that ran."""
    names = python_code.qualified_names(source)
    found: dict[str, list[Definition]] = {}
    for node in ast.walk(python_code.parse(source)):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            place = Definition(first, node.lineno, node.end_lineno or node.lineno)
            found.setdefault(names[node.name, first], []).append(place)
    return {name: places[0] for name, places in found.items() if len(places) == 1}
