"""The instructions of a function, as text."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from cutaway.model.columnar import NONE
from cutaway.symbols import python_code

_ROOM_TO_FINISH = 256
_X86_64, _AARCH64 = 62, 183


class _InstructionSet(NamedTuple):
    capstone_arch: str
    capstone_mode: str
    """Names in `capstone`, which is too slow to import here."""
    alignment: int
    final_mnemonics: tuple[str, ...]
    """Instructions that never go on to the next."""


_INSTRUCTION_SETS = {
    _X86_64: _InstructionSet("CS_ARCH_X86", "CS_MODE_64", 1, ("ret", "jmp", "ud2")),
    _AARCH64: _InstructionSet(
        "CS_ARCH_ARM64", "CS_MODE_ARM", 4, ("ret", "retaa", "retab", "b", "br", "brk", "udf")
    ),
}
"""By the binary's own header, since it may have run on another kind of processor than this."""


class Instruction(NamedTuple):
    address: int
    line: int
    text: str


def of_python(bytecode: bytes, line_table: bytes, first_line: int, minor: int) -> list[Instruction]:
    ends, lines = python_code.decode_lines(line_table, first_line, minor)
    return [
        Instruction(offset, (lines + [NONE])[bisect_right(ends, offset)], f"{name} {argument}")
        for offset, name, argument in python_code.instructions(bytecode, minor, ends)
    ]


def _decoder(kind: _InstructionSet) -> Any:
    import capstone

    decoder = capstone.Cs(
        getattr(capstone, kind.capstone_arch), getattr(capstone, kind.capstone_mode)
    )
    # Where all have one length, an instruction that it does not know need not end the listing.
    decoder.skipdata = kind.alignment > 1
    return decoder


def of_native(
    path: str, identity: str | None, function: str, sampled: Sequence[tuple[int, int]]
) -> list[Instruction] | None:
    """`sampled` has, in order, each sampled address after the start of the code that holds it.

    Returns None if the binary that ran is not on this machine.
    """
    from cutaway.symbols import elf
    from cutaway.symbols.demangling import demangle
    from cutaway.symbols.native import Symbols

    symbols = Symbols(path, identity)
    if not symbols.is_available:
        return None
    wanted = {address for _, address in sampled}
    listing = {}
    with elf.open_elf(path) as binary:
        if not (kind := _INSTRUCTION_SETS.get(binary.machine)):
            return []
        decoder = _decoder(kind)
        for start, last in dict(sampled).items():
            first = start - start % kind.alignment
            code = binary.read(first, last + _ROOM_TO_FINISH - first)
            for address, size, mnemonic, operands in decoder.disasm_lite(code, first):
                places = symbols.places(address, start)
                lines = [
                    place.line
                    for place in places
                    if function in (demangle(place.symbol), demangle(place.symbol, True))
                ]
                if lines or not places or wanted.intersection(range(address, address + size)):
                    text = f"{mnemonic} {operands}".strip()
                    listing[address] = Instruction(address, (lines + [NONE])[0], text)
                if address >= last and mnemonic in kind.final_mnemonics:
                    break
    return sorted(listing.values())
