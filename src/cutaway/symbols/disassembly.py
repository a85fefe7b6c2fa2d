"""The instructions of a function, as text."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from cutaway.model import processor
from cutaway.model.columnar import NONE
from cutaway.symbols import python_code

_ROOM_TO_FINISH = 256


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


def of_native(
    path: str, identity: str | None, function: str, sampled: Sequence[tuple[int, int]]
) -> list[Instruction] | None:
    """`sampled` has, in order, each sampled address after the start of the code that holds it.

    Returns None if the binary that ran is not on this machine.
    """
    import capstone

    from cutaway.symbols import elf
    from cutaway.symbols.native import Symbols, demangle

    symbols = Symbols(path, identity)
    if not symbols.is_available:
        return None
    decoder = capstone.Cs(
        getattr(capstone, processor.CAPSTONE_ARCH), getattr(capstone, processor.CAPSTONE_MODE)
    )
    wanted = {address for _, address in sampled}
    listing = {}
    with elf.open_elf(path) as binary:
        for start, last in dict(sampled).items():
            code = elf.read_code(binary, start, last + _ROOM_TO_FINISH)
            for address, size, mnemonic, operands in decoder.disasm_lite(code, start):
                places = symbols.places(address, start)
                lines = [
                    place.line
                    for place in places
                    if function in (demangle(place.symbol), demangle(place.symbol, True))
                ]
                if lines or not places or wanted.intersection(range(address, address + size)):
                    text = f"{mnemonic} {operands}".strip()
                    listing[address] = Instruction(address, (lines + [NONE])[0], text)
                if address >= last and mnemonic in processor.FINAL_MNEMONICS:
                    break
    return sorted(listing.values())
