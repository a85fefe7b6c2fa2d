"""Finds the functions that would notice a site in the place of their return address."""

import re

import numpy as np

from cutaway.model.columnar import Array
from cutaway.patching.unwind_tables import BY_EXPRESSION, Piece
from cutaway.patching.x86_64.branches import Branches
from cutaway.patching.x86_64.code import Code, among
from cutaway.patching.x86_64.encoding import (
    BY_FRAME_POINTER,
    BY_NEXT_BYTE,
    BY_RIP,
    BYTE_OFFSET,
    INDIRECT,
    INDIRECT_JUMP,
    NO_OFFSET,
    STACK_POINTER_ALONE,
    WIDE_OFFSET,
    modrm,
    modrms,
)

_FRAME_POINTER, _STACK_POINTER, _WORD = 6, 7, 8
_LONGEST_STUB_START = 10
"""A linker's stub may begin with endbr64 and a prefix, or with mold's index."""
_LOOK_AT_CALLER = frozenset(("dlopen", "dlmopen", "dlsym", "dlvsym"))


def begins_as_function(piece: Piece) -> bool:
    first = piece.rules.rows[0]
    is_bare = (first.register, first.offset) == (_STACK_POINTER, _WORD)
    return is_bare and not piece.rules.begins_with_frame


def uses_red_zone(code: Code, piece: Piece) -> bool:
    return any("[rsp - " in each.operands for each in code.decode(piece.start, piece.end))


def _stack_operands(code: Code) -> tuple[Array, Array, Array]:
    """The position, register and offset of all that could be `[rsp + N]` or `[rbp + 8]`."""
    octets = code.octets

    def has_mode(at: Array, *modes: int) -> Array:
        result: Array = among(*modrms(modes, BY_NEXT_BYTE))[octets[at - 1]]
        return result

    at = code.find(among(STACK_POINTER_ALONE))
    at = at[has_mode(at, NO_OFFSET, BYTE_OFFSET, WIDE_OFFSET)]
    offsets = np.select(
        [has_mode(at, BYTE_OFFSET), has_mode(at, WIDE_OFFSET)],
        [octets[at + 1].view(np.int8), code.distances(at + 1)],
    )
    framed = code.find(among(*modrms([BYTE_OFFSET], BY_FRAME_POINTER)))
    framed = framed[octets[framed + 1] == _WORD]
    return (
        np.concatenate([at, framed]),
        np.repeat([_STACK_POINTER, _FRAME_POINTER], [len(at), len(framed)]),
        np.concatenate([offsets, np.full(len(framed), _WORD)]),
    )


def _direct_readers(code: Code) -> set[int]:
    rows = [
        # A frame that is realigned has a copy of the address in the usual place.
        (
            piece.start + begins,
            *((_FRAME_POINTER, 2 * _WORD) if register == BY_EXPRESSION else (register, offset)),
        )
        for piece in code.pieces
        for begins, register, offset in piece.rules.rows
        if piece.start + begins < piece.end
    ]
    row_starts, row_registers, row_offsets = np.array(rows, np.int64).T
    positions, registers, offsets = _stack_operands(code)
    places = code.binary.code_start + positions
    row = row_starts.searchsorted(places, "right") - 1
    is_slot = (row_registers[row] == registers) & (row_offsets[row] - _WORD == offsets)
    places, offsets = places[is_slot], offsets[is_slot]
    readers = set()
    for owner, place, offset in zip(
        code.owners(places).tolist(), places.tolist(), offsets.tolist(), strict=True
    ):
        if owner < 0 or owner in readers:
            continue
        found = code.instruction_over(owner, place)
        operand = found and re.search(r"\[r[sb]p(?: \+ (\w+))?\]", found.operands)
        is_fence = found and found.mnemonic == "lock or"
        if not found or (operand and not is_fence and _is_number(operand[1] or "0", offset)):
            readers.add(owner)
    return readers


def _is_number(text: str, number: int) -> bool:
    return text in (str(number), hex(number))


def _jumps_to_loader(code: Code, branches: Branches) -> set[int]:
    """The loader chooses a search path, and the next definition, by its caller's address."""
    at = code.find(among(INDIRECT))
    at = at[code.octets[at + 1] == modrm(NO_OFFSET, INDIRECT_JUMP, BY_RIP)]
    places, slots = code.binary.code_start + at, code.operands_from_rip(at)
    pieces: set[int] = set()
    for slot in code.binary.slots_of(_LOOK_AT_CALLER):
        for place in places[slots == slot].tolist():
            is_to_stub = (branches.targets <= place) & (
                branches.targets >= place - _LONGEST_STUB_START
            )
            is_to_stub &= ~branches.is_call & (branches.target_pieces < 0)
            pieces.update(
                branches.sources[is_to_stub].tolist(), code.owners(np.array([place])).tolist()
            )
    return pieces - {-1}


def readers_of_return_address(code: Code, branches: Branches) -> set[int]:
    """With those that jump to one, and so hand their own address on."""
    readers = fresh = _direct_readers(code) | _jumps_to_loader(code, branches)
    is_onward = ~branches.is_call & (branches.sources != branches.target_pieces)
    while fresh:
        is_fresh = np.zeros(len(code.pieces) + 1, bool)
        is_fresh[list(fresh)] = True
        jumps = branches.confirmed(is_onward & is_fresh[branches.target_pieces])
        fresh = {each.source for each in jumps} - readers - {-1}
        readers = readers | fresh
    return readers
