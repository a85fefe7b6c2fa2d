"""A binary's instructions. They are decoded only where a question is asked."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from capstone import CS_ARCH_X86, CS_MODE_64, Cs

from cutaway.model.columnar import Array
from cutaway.patching.binary import Binary
from cutaway.patching.unwind_tables import Piece
from cutaway.patching.x86_64.encoding import DISTANCE_BYTES

JUMP_BYTES, HOP_BYTES, LONGEST_INSTRUCTION = 5, 2, 15
_LANDING_MARK = bytes.fromhex("f30f1efa")
"""endbr64, which must stay a function's first instruction."""


class Instruction(NamedTuple):
    address: int
    size: int
    mnemonic: str
    operands: str

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def verb(self) -> str:
        """Without prefixes."""
        return self.mnemonic.rpartition(" ")[2]

    @property
    def target(self) -> int | None:
        """Of a direct call or jump."""
        is_branch = self.verb.startswith(("j", "call", "loop", "xbegin"))
        return int(self.operands, 0) if is_branch and self.operands[:1].isdigit() else None


class Code:
    def __init__(self, binary: Binary, pieces: list[Piece]) -> None:
        self.binary, self.pieces = binary, pieces
        self.starts = np.array([piece.start for piece in pieces], np.int64)
        self.ends = np.array([piece.end for piece in pieces], np.int64)
        self.entries = np.array([self.entry_of(piece) for piece in pieces], np.int64)
        # Zeros at the end let a search look past any position.
        self.octets = np.frombuffer(binary.code + bytes(LONGEST_INSTRUCTION), np.uint8)
        self._decoder = Cs(CS_ARCH_X86, CS_MODE_64)
        self._decoded: dict[int, list[tuple[int, int, str, str]]] = {}

    def entry_of(self, piece: Piece) -> int:
        """Where a patch would begin."""
        is_marked = self.binary.code_at(piece.start, piece.end).startswith(_LANDING_MARK)
        return piece.start + is_marked * len(_LANDING_MARK)

    def owners(self, addresses: Array) -> Array:
        """The index of the piece that holds each, or -1."""
        index = self.starts.searchsorted(addresses, "right") - 1
        return np.where(addresses < self.ends[index], index, -1)

    def find(self, is_wanted: Array) -> Array:
        """The positions in `octets` of the values that a table of 256 marks."""
        return np.flatnonzero(is_wanted[self.octets[:-LONGEST_INSTRUCTION]])

    def distances(self, positions: Array) -> Array:
        """The signed 32 bits at each."""
        words = np.ndarray(len(self.octets) - 3, "<i4", self.octets, strides=(1,))
        return words[positions].astype(np.int64)

    def operands_from_rip(self, opcodes: Array) -> Array:
        """The address that each names, if only ModRM and a distance follow the opcode there."""
        distance_at = opcodes + 2
        end = self.binary.code_start + distance_at + DISTANCE_BYTES
        result: Array = end + self.distances(distance_at)
        return result

    def decode(self, start: int, end: int) -> list[Instruction]:
        """Those that lie wholly in between, up to any that Capstone does not know."""
        return [Instruction(*each) for each in self._decode(start, end)]

    def _decode(self, start: int, end: int) -> list[tuple[int, int, str, str]]:
        return list(self._decoder.disasm_lite(self.binary.code_at(start, end), start))

    def instruction_over(self, owner: int, address: int) -> Instruction | None:
        """The one that has this byte of a piece, if the piece can be decoded so far."""
        piece, decoded = self.pieces[owner], self._decoded.setdefault(owner, [])
        reached = Instruction(*decoded[-1]).end if decoded else piece.start
        if reached <= address:
            decoded += self._decode(reached, min(address + LONGEST_INSTRUCTION, piece.end))
        index = bisect_right(decoded, address, key=lambda each: each[0])
        found = Instruction(*decoded[index - 1]) if index else None
        return found if found and address < found.end else None


def among(*values: int) -> Array:
    """A table for `Code.find`."""
    table = np.zeros(256, bool)
    table[list(values)] = True
    return table
