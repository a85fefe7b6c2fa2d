"""Tells functions from their parts, and patches those for which that is safe."""

import re

import numpy as np

from cutaway.patching.binary import Binary
from cutaway.patching.unwind_tables import Piece
from cutaway.patching.x86_64.branches import Branches, indirect_targets
from cutaway.patching.x86_64.code import HOP_BYTES, JUMP_BYTES, Code
from cutaway.patching.x86_64.padding import Padding
from cutaway.patching.x86_64.return_addresses import (
    begins_as_function,
    readers_of_return_address,
    uses_red_zone,
)
from cutaway.patching.x86_64.stubs import Stubs, movable
from cutaway.spool.patching import CHECKED_BYTES, Patch

_COLD = re.compile(r"\.cold(\.\d+)?$")


class Patcher:
    """Pieces go by their index."""

    def __init__(self, binary: Binary, pieces: list[Piece], names: list[str]) -> None:
        code = self._code = Code(binary, pieces)
        branches = Branches(code)
        self.stubs, self._padding = Stubs(code), Padding(code)
        self._readers = readers_of_return_address(code, branches)
        self._parts = self._find_parts(branches, names)
        # How many bytes from each entry on can be reached only from there.
        self._room = np.full(len(pieces), JUMP_BYTES)
        targets = [each.target for each in branches.into_entries()]
        targets += self._loops_through_parts(branches)
        inner = np.concatenate([np.array(targets, np.int64), indirect_targets(code)])
        owners = code.owners(inner)
        inner, owners = inner[owners >= 0], owners[owners >= 0]
        np.minimum.at(self._room, owners, inner - code.entries[owners])

    def _find_parts(self, branches: Branches, names: list[str]) -> set[int]:
        """A compiler moves unlikely code away, where only a name or the jumps show what it is."""
        code, targets = self._code, branches.target_pieces
        to_start = (targets >= 0) & (branches.targets == code.starts[targets])
        called = set(targets[to_start & branches.is_call].tolist())
        parts = {
            index
            for index, piece in enumerate(code.pieces)
            if not begins_as_function(piece) or (_COLD.search(names[index]) and index not in called)
        }
        is_doubtful = np.array(
            [not (name or index in called or index in parts) for index, name in enumerate(names)]
            + [False]
        )
        is_across = (
            branches.is_near & ~branches.is_call & (targets >= 0) & (branches.sources != targets)
        )
        for jump in branches.confirmed(is_across & is_doubtful[targets]):
            piece = code.pieces[jump.target_piece]
            if jump.is_conditional or jump.target != piece.start or uses_red_zone(code, piece):
                parts.add(jump.target_piece)
        returning = branches.confirmed(is_across & ~to_start & is_doubtful[branches.sources])
        return parts | {jump.source for jump in returning if jump.target_piece not in parts}

    def _loops_through_parts(self, branches: Branches) -> list[int]:
        """A jump from a part to the start of its own function is no tail call."""
        is_part = np.zeros(len(self._code.pieces) + 1, bool)
        is_part[list(self._parts)] = True
        targets = branches.target_pieces
        to_start = (targets >= 0) & (branches.targets == self._code.starts[targets])
        jumps = branches.confirmed(
            to_start & ~branches.is_call & is_part[branches.sources] & ~is_part[targets]
        )
        is_to_part = is_part[targets] & ~branches.is_call & branches.is_near
        uses = set(
            zip(branches.sources[is_to_part].tolist(), targets[is_to_part].tolist(), strict=True)
        )
        return [each.target for each in jumps if (each.target_piece, each.source) in uses]

    def is_function(self, index: int) -> bool:
        return index not in self._parts

    def patch(self, index: int) -> Patch | None:
        code, piece = self._code, self._code.pieces[index]
        if piece.rules.is_unusual or index in self._readers:
            return None
        entry, room = int(code.entries[index]), int(self._room[index])
        if piece.end < entry + JUMP_BYTES:
            room = min(room, self._padding.after(index).stop - entry)
        jump: int | None = entry
        size = JUMP_BYTES
        if not (moved := room >= size and movable(code, entry, piece.end, size)):
            size = HOP_BYTES
            moved = room >= size and movable(code, entry, piece.end, size)
            jump = self._padding.take_near(index) if moved else None
        if not moved or jump is None:
            return None
        expected = code.binary.code_at(entry, max(moved[-1].end, entry + size))[:CHECKED_BYTES]
        patch = Patch(
            function=piece.start,
            entry=entry,
            jump=jump,
            stub=self.stubs.add(moved),
            checked_bytes=len(expected),
        )
        patch.expected[: len(expected)] = expected
        return patch
