"""Every way into the code, other than through a function's first byte.

Decoding a whole program would take seconds. So every byte that could be a branch is taken for one,
and Capstone is asked only about the few that would matter.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array
from cutaway.patching.x86_64.code import HOP_BYTES, JUMP_BYTES, Code, among
from cutaway.patching.x86_64.encoding import (
    CALL,
    CONDITIONAL_HOPS,
    CONDITIONAL_JUMPS,
    ESCAPE,
    FROM_RIP,
    HOP,
    JUMP,
    LEA,
    LOOPS,
)


class Branch(NamedTuple):
    source: int
    """A piece's index, or -1."""
    target: int
    target_piece: int
    is_conditional: bool


class Branches:
    def __init__(self, code: Code) -> None:
        self._code, octets, base = code, code.octets, code.binary.code_start
        short = code.find(among(*CONDITIONAL_HOPS, *LOOPS, HOP))
        conditional = code.find(among(*CONDITIONAL_JUMPS))
        near = np.concatenate(
            [code.find(among(CALL, JUMP)), conditional[octets[conditional - 1] == ESCAPE]]
        )
        positions = np.concatenate([short, near])
        targets = base + np.concatenate(
            [
                short + HOP_BYTES + octets[short + 1].view(np.int8),
                near + JUMP_BYTES + code.distances(near + 1),
            ]
        )
        is_inside = (targets >= base) & (targets < base + len(octets))
        self._opcodes = octets[positions[is_inside]]
        self.places, self.targets = base + positions[is_inside], targets[is_inside]
        self.sources, self.target_pieces = code.owners(self.places), code.owners(self.targets)
        self.is_call = self._opcodes == CALL
        self.is_near = (np.arange(len(positions)) >= len(short))[is_inside]

    def confirmed(self, is_wanted: Array) -> Iterator[Branch]:
        """What cannot be decoded counts as a branch."""
        columns = (self.places, self.sources, self.targets, self.target_pieces, self._opcodes)
        for place, source, target, piece, opcode in zip(
            *(each[is_wanted].tolist() for each in columns), strict=True
        ):
            found = self._code.instruction_over(source, place) if source >= 0 else None
            if not found or found.target == target:
                yield Branch(source, target, piece, opcode not in (CALL, JUMP, HOP))

    def into_entries(self) -> Iterator[Branch]:
        """Those into the bytes that a patch takes, but for calls and tail calls."""
        code, pieces = self._code, self.target_pieces
        is_early = (pieces >= 0) & (self.targets < code.entries[pieces] + JUMP_BYTES)
        is_loop = (self.sources == pieces) & ~self.is_call
        return self.confirmed(is_early & ((self.targets != code.starts[pieces]) | is_loop))


def _taken_addresses(code: Code) -> tuple[Array, Array]:
    """Where each `lea` from rip may be, and what it would point at."""
    at = code.find(among(LEA))
    at = at[among(*FROM_RIP)[code.octets[at + 1]]]
    return code.binary.code_start + at, code.operands_from_rip(at)


def _words(code: Code, width: int) -> Iterator[tuple[int, Array]]:
    """Each segment's address, and its content as aligned numbers."""
    for segment in code.binary.loaded:
        start = segment.address + -segment.address % width
        content = code.binary.read(start)
        yield start, np.frombuffer(content, f"<i{width}", len(content) // width)


def _table_targets(code: Code, places: Array, bases: Array) -> Iterator[Array]:
    """A jump table holds distances from its own start, which its function takes with `lea`."""
    for start, words in _words(code, 4):
        is_table = (bases >= start) & (bases < start + 4 * len(words)) & (bases % 4 == 0)
        tables, users = bases[is_table], code.owners(places[is_table])
        index = (tables - start) // 4
        limits = np.append(np.sort(index), len(words))
        limit = limits[limits[:-1].searchsorted(index, "right")]
        while len(index):
            targets = tables + words[index]
            pieces = code.owners(targets)
            yield targets[(pieces >= 0) & ((pieces == users) | (targets != code.starts[pieces]))]
            goes_on = (pieces >= 0) & (index + 1 < limit)
            tables, users, index, limit = (
                each[goes_on] for each in (tables, users, index + 1, limit)
            )


def _stored_labels(code: Code) -> Iterator[Array]:
    """Among a function's other labels, its first byte is one too, and no mere pointer."""
    lists = [code.binary.relocations["addend"]]
    if code.binary.has_fixed_address or code.binary.ranges_of(".relr"):
        lists += [words for _, words in _words(code, 8)]
    for words in lists:
        words = words[(words >= code.starts[0]) & (words < code.ends[-1])]
        pieces = code.owners(words)
        is_label = (pieces >= 0) & (words != code.starts[pieces])
        is_beside = np.zeros(len(words), bool)
        is_beside[1:] |= is_label[:-1] & (pieces[1:] == pieces[:-1])
        is_beside[:-1] |= is_label[1:] & (pieces[1:] == pieces[:-1])
        yield words[is_label | is_beside]


def indirect_targets(code: Code) -> Array:
    """What jump tables, computed gotos and other symbols may lead to."""
    places, taken = _taken_addresses(code)
    named = np.array(
        [each.address for each in code.binary.symbols if each.is_defined and each.name], np.int64
    )
    inner = np.concatenate([taken, named])
    inner = inner[inner != code.starts[code.owners(inner)]]
    return np.concatenate([inner, *_table_targets(code, places, taken), *_stored_labels(code)])
