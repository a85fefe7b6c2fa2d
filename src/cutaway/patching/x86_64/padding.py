"""The unused bytes between functions, where a jump can go that does not fit at an entry."""

import re

from cutaway.patching.x86_64.code import HOP_BYTES, JUMP_BYTES, Code

_PADDING = re.compile(
    rb"(?:\xcc|\x66*\x90|\x66*\x2e?\x0f\x1f(?:\x00|\x40\x00|\x44\x00\x00|\x80\x00{4}|\x84\x00{5}))*"
)
"""Traps, and the nops of each length."""
_FUNCTION_ALIGNMENT = 16
_HOP_REACH, _NEIGHBOURS = range(-128, 128), 12


class Padding:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._free: dict[int, range] = {}

    def after(self, index: int) -> range:
        code, piece = self._code, self._code.pieces[index]
        limit = (
            code.pieces[index + 1].start
            if index + 1 < len(code.pieces)
            else piece.end + _FUNCTION_ALIGNMENT
        )
        found = _PADDING.match(code.binary.code_at(piece.end, limit))
        # Code without unwind tables may follow, and begin with a nop. It would be aligned.
        size = found.end() if found else 0
        return range(
            piece.end,
            piece.end
            + (size if piece.end + size == limit else min(size, -piece.end % _FUNCTION_ALIGNMENT)),
        )

    def _free_after(self, index: int) -> range:
        """Less what the function itself may need, and nothing if it runs on into the padding."""
        code, gap = self._code, self.after(index)
        gap = range(max(gap.start, int(code.entries[index]) + JUMP_BYTES), gap.stop)
        last = len(gap) >= JUMP_BYTES and code.instruction_over(index, code.pieces[index].end - 1)
        return gap if last and last.verb in ("ret", "jmp", "ud2") else range(0)

    def take_near(self, index: int) -> int | None:
        """Room for a jump, which a hop from this function's entry reaches."""
        origin, pieces = int(self._code.entries[index]) + HOP_BYTES, self._code.pieces
        for other in range(max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS, len(pieces))):
            if pieces[other].end - origin not in _HOP_REACH:
                continue
            if other not in self._free:
                self._free[other] = self._free_after(other)
            free = self._free[other]
            if len(free) >= JUMP_BYTES and free.start - origin in _HOP_REACH:
                self._free[other] = free[JUMP_BYTES:]
                return free.start
        return None
