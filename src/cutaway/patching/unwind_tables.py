"""What .eh_frame says of each piece of code: its bounds, and where its frame begins."""

import struct
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cutaway.patching.binary import Binary

BY_EXPRESSION = -1
_RELATIVE_32, _USUAL_INDEX = 0x1B, bytes([1, 0x1B, 0x03, 0x3B])
_POINTER_BYTES = {0: 8, 3: 4, 4: 8, 11: 4, 12: 8}
_ADVANCE, _SAVE, _RESTORE = 1, 2, 3
"""In an opcode's upper two bits."""
_ADVANCE_BYTES = {0x02: 1, 0x03: 2, 0x04: 4}
_NOP, _REMEMBER, _RECALL, _ARGUMENT_BYTES = 0x00, 0x0A, 0x0B, 0x2E
_FRAME, _FRAME_REGISTER, _FRAME_OFFSET, _FRAME_EXPRESSION = 0x0C, 0x0D, 0x0E, 0x0F
_RULE_OPERANDS = {0x05: 1, 0x06: 0, 0x07: 0, 0x08: 0, 0x09: 1, 0x11: 1, 0x14: 1, 0x15: 1}
_RULE_EXPRESSIONS = (0x10, 0x16)


class Row(NamedTuple):
    """From so many bytes into the code, the frame's address is a register plus an offset."""

    begins: int
    register: int
    offset: int


class Rules(NamedTuple):
    rows: tuple[Row, ...]
    begins_with_frame: bool
    """It has saved registers before its first instruction, so it is a part of some function."""
    is_unusual: bool
    """The return address does not stay where the call put it, or the rules are not understood."""


@dataclass(frozen=True, slots=True)
class Piece:
    start: int
    end: int
    rules: Rules


class _Reader:
    def __init__(self, content: bytes, at: int = 0) -> None:
        self.content, self.at = content, at

    def take(self, size: int) -> int:
        self.at += size
        return int.from_bytes(self.content[self.at - size : self.at], "little")

    def number(self) -> int:
        """An unsigned LEB128."""
        value = shift = 0
        while (byte := self.take(1)) >= 0x80:
            value, shift = value | (byte - 0x80) << shift, shift + 7
        return value | byte << shift

    def skip_block(self) -> None:
        size = self.number()
        self.at += size


@dataclass(frozen=True, eq=False)
class _Common:
    """A CIE."""

    return_column: int
    code_factor: int
    has_extras: bool
    is_understood: bool
    is_signal_frame: bool
    program: bytes


def _common(table: bytes, at: int) -> _Common:
    end = at + 4 + struct.unpack_from("<I", table, at)[0]
    letters = table[at + 9 : table.index(0, at + 9)].decode("latin-1")
    reader = _Reader(table, at + 10 + len(letters))
    code_factor, _data_factor, column = reader.number(), reader.number(), reader.number()
    encoding, extras_size = None, reader.number() if letters.startswith("z") else 0
    program = table[reader.at + extras_size : end]
    for letter in letters:
        if letter == "P":
            reader.take(_POINTER_BYTES[reader.take(1) & 15])
        elif letter == "L":
            reader.take(1)
        elif letter == "R":
            encoding = reader.take(1)
    return _Common(
        column, code_factor, bool(letters), encoding == _RELATIVE_32, "S" in letters, program
    )


def _rules(common: _Common, program: bytes) -> Rules:
    reader, here, register, offset = _Reader(common.program + program), 0, 0, 0
    rows: list[Row] = []
    remembered: list[tuple[int, int]] = []
    begins_with_frame, is_unusual = False, common.is_signal_frame
    while reader.at < len(reader.content):
        is_own, opcode = reader.at >= len(common.program), reader.take(1)
        kind, operand = divmod(opcode, 64)
        ruled = None
        if kind == _ADVANCE or opcode in _ADVANCE_BYTES:
            if step := operand if kind else reader.take(_ADVANCE_BYTES[opcode]):
                rows.append(Row(here, register, offset))
                here += step * common.code_factor
        elif kind == _SAVE:
            reader.number()
            ruled = operand if is_own else None
        elif opcode == _FRAME_OFFSET:
            offset = reader.number()
        elif opcode == _FRAME_REGISTER:
            register = reader.number()
        elif opcode == _FRAME:
            register, offset = reader.number(), reader.number()
        elif opcode == _FRAME_EXPRESSION:
            reader.skip_block()
            register = BY_EXPRESSION
        elif opcode == _REMEMBER:
            remembered.append((register, offset))
        elif opcode == _RECALL and remembered:
            register, offset = remembered.pop()
        elif opcode == _ARGUMENT_BYTES:
            reader.number()
        elif opcode in _RULE_OPERANDS:
            ruled = reader.number()
            if _RULE_OPERANDS[opcode]:
                reader.number()
        elif opcode in _RULE_EXPRESSIONS:
            ruled = reader.number()
            reader.skip_block()
        elif kind != _RESTORE and opcode != _NOP:
            is_unusual = True
            break
        is_unusual |= ruled == common.return_column
        begins_with_frame |= ruled not in (None, common.return_column) and not here
    return Rules((*rows, Row(here, register, offset)), begins_with_frame, is_unusual)


def pieces_of(binary: Binary) -> list[Piece]:
    """In order, and without the linker's stubs."""
    index = binary.unwind_index
    header = b"" if index is None else binary.read(index, 12)
    if index is None or not header.startswith(_USUAL_INDEX):
        return []
    distance, count = struct.unpack_from("<iI", header, 4)
    table_at = index + 4 + distance
    table = binary.read(table_at)
    common_at, rules_of = cache(lambda at: _common(table, at)), cache(_rules)
    code = range(binary.code_start, binary.code_start + len(binary.code))
    linkers = [*binary.ranges_of(".plt"), *binary.ranges_of(".iplt")]
    pieces: list[Piece] = []
    for start, entry in struct.iter_unpack("<ii", binary.read(index + 12, 8 * count)):
        start, at = start + index, entry + index - table_at
        length, back, _, size = struct.unpack_from("<IIiI", table, at)
        common, reader = common_at(at + 4 - back), _Reader(table, at + 16)
        if common.has_extras:
            reader.skip_block()
        is_apart = not pieces or pieces[-1].end <= start
        is_code = size and start in code and start + size <= code.stop
        if (
            common.is_understood
            and is_apart
            and is_code
            and not any(start in each for each in linkers)
        ):
            pieces.append(
                Piece(start, start + size, rules_of(common, table[reader.at : at + 4 + length]))
            )
    return pieces
