"""Line tables, bytecode and qualified names of CPython 3.10 and later, read by any Python."""

import ast
import json
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from cutaway.model.columnar import NONE

_HIDING = ("INSTRUMENTED_LINE", "INSTRUMENTED_INSTRUCTION")


class LineRanges(NamedTuple):
    ends: list[int]
    """The bytecode offset at which each range ends."""
    lines: list[int]


def decode_lines(table: bytes, first_line: int, minor: int) -> LineRanges:
    ranges = LineRanges([], [])
    offset, line = 0, first_line
    for size, change in (_changes_310 if minor == 10 else _changes)(table):
        offset += size
        line += change or 0
        if size:
            ranges.ends.append(offset)
            ranges.lines.append(NONE if change is None else line)
    return ranges


def _changes_310(table: bytes) -> Iterator[tuple[int, int | None]]:
    for size, change in zip(table[::2], table[1::2], strict=False):
        yield size, None if change == 128 else (change ^ 128) - 128


def _changes(table: bytes) -> Iterator[tuple[int, int | None]]:
    for index, byte in enumerate(table):
        if byte & 128:  # Only an entry's first byte has this bit.
            form, size = byte >> 3 & 15, 2 * ((byte & 7) + 1)
            if form == 15:
                yield size, None
            elif form >= 13:
                yield size, _signed_varint(table[index + 1 : index + 7])
            else:
                yield size, max(form - 10, 0)


def _signed_varint(digits: bytes) -> int:
    number = 0
    for place, digit in enumerate(digits):
        number |= (digit & 63) << 6 * place
        if not digit & 64:
            break
    return -(number >> 1) if number & 1 else number >> 1


@cache
def _opcodes(minor: int) -> list[tuple[str, int]]:
    tables = json.loads(files(__package__).joinpath("opcodes.json").read_text())
    return [(name, caches) for name, caches in tables[str(minor)]]


def instructions(bytecode: bytes, minor: int, ends: list[int]) -> Iterator[tuple[int, str, int]]:
    """(offset, name, argument) of each instruction, under its unspecialised name."""
    opcodes, offset = _opcodes(minor), 0
    while offset + 1 < len(bytecode):
        name, caches = opcodes[bytecode[offset]]
        yield offset, name, bytecode[offset + 1]
        offset += 2 + 2 * caches
        # A tracer's opcode hides the real one and its caches, up to the line table's next entry.
        while name in _HIDING and offset < len(bytecode) and not _is_boundary(offset, ends):
            offset += 2


def _is_boundary(offset: int, ends: list[int]) -> bool:
    index = bisect_left(ends, offset)
    return index == len(ends) or ends[index] == offset


def without_caches(bytecode: bytes, minor: int, ends: list[int]) -> tuple[bytes, list[int]]:
    """Bytecode with its inline caches, which hold addresses, zeroed; and instruction offsets."""
    clean = bytearray(len(bytecode))
    offsets = [offset for offset, _, _ in instructions(bytecode, minor, ends)]
    for offset in offsets:
        clean[offset : offset + 2] = bytecode[offset : offset + 2]
    return bytes(clean), offsets


_ANONYMOUS = {
    ast.Lambda: "<lambda>",
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
    ast.GeneratorExp: "<genexpr>",
}


def parse(source: bytes) -> ast.Module:
    """Empty if the text is newer than this Python can read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def qualified_names(source: bytes) -> dict[tuple[str, int], str]:
    """By (name, first line). A 3.10 code object does not know its own."""
    pending: list[tuple[ast.AST, str]] = [(parse(source), "")]
    names = {}
    while pending:
        node, prefix = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            line = min(part.lineno for part in [node, *node.decorator_list])
            names[node.name, line] = prefix + node.name
            prefix += node.name + ("." if isinstance(node, ast.ClassDef) else ".<locals>.")
        elif isinstance(node, ast.expr) and (name := _ANONYMOUS.get(type(node))):
            names[name, node.lineno] = prefix + name
            prefix += name + (".<locals>." if isinstance(node, ast.Lambda) else ".")
        pending += [(child, prefix) for child in ast.iter_child_nodes(node)]
    return names
