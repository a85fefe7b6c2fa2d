"""Line tables, bytecode and qualified names of CPython 3.10 and later, read by any Python."""

import ast
import json
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from cutaway.model.columnar import NONE

_HIDING = ("INSTRUMENTED_LINE", "INSTRUMENTED_INSTRUCTION")


_ENTRY = re.compile(rb"[\x80-\xff](?:(?<=[\xe8-\xf7])[\x40-\x7f]{0,5}[\x00-\x3f])?")
"""Only an entry's first byte has the high bit. In forms 13 and 14, the change of line follows."""


class _Entry(NamedTuple):
    size: int
    change_of_line: int
    has_line: bool


class LineRanges(NamedTuple):
    ends: list[int]
    """The bytecode offset at which each range ends."""
    lines: list[int]


def decode_lines(table: bytes, first_line: int, minor: int) -> LineRanges:
    ranges = LineRanges([], [])
    offset, line = 0, first_line
    entries = _entries_310(table) if minor == 10 else map(_entry, _ENTRY.findall(table))
    for size, change, has_line in entries:
        offset += size
        line += change
        if size:
            ranges.ends.append(offset)
            ranges.lines.append(line if has_line else NONE)
    return ranges


def _entries_310(table: bytes) -> Iterator[_Entry]:
    for size, change in zip(table[::2], table[1::2], strict=False):
        yield _Entry(size, 0, False) if change == 128 else _Entry(size, (change ^ 128) - 128, True)


@cache
def _entry(start: bytes) -> _Entry:
    form, size = start[0] >> 3 & 15, 2 * ((start[0] & 7) + 1)
    if form == 15:
        return _Entry(size, 0, False)
    return _Entry(size, _signed_varint(start[1:]) if form >= 13 else max(form - 10, 0), True)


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


@cache
def _sizes(minor: int) -> list[int]:
    """Of each opcode with its caches, or 0 for a tracer's."""
    return [0 if name in _HIDING else 2 + 2 * caches for name, caches in _opcodes(minor)]


def _offsets(bytecode: bytes, minor: int, ends: list[int]) -> list[int]:
    sizes, offsets, offset, last = _sizes(minor), [], 0, len(bytecode) - 1
    while offset < last:
        offsets.append(offset)
        if size := sizes[bytecode[offset]]:
            offset += size
            continue
        # A tracer's opcode hides the real one and its caches, up to the line table's next entry.
        offset += 2
        while offset < last and not _is_boundary(offset, ends):
            offset += 2
    return offsets


def instructions(bytecode: bytes, minor: int, ends: list[int]) -> Iterator[tuple[int, str, int]]:
    """(offset, name, argument) of each instruction, under its unspecialised name."""
    opcodes = _opcodes(minor)
    for offset in _offsets(bytecode, minor, ends):
        yield offset, opcodes[bytecode[offset]][0], bytecode[offset + 1]


def _is_boundary(offset: int, ends: list[int]) -> bool:
    index = bisect_left(ends, offset)
    return index == len(ends) or ends[index] == offset


def without_caches(bytecode: bytes, minor: int, ends: list[int]) -> tuple[bytes, list[int]]:
    """Bytecode with its inline caches, which hold addresses, zeroed; and instruction offsets."""
    clean, offsets = bytearray(len(bytecode)), _offsets(bytecode, minor, ends)
    for offset in offsets:
        clean[offset], clean[offset + 1] = bytecode[offset], bytecode[offset + 1]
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
