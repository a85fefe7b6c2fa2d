"""The bytes of the instructions that are searched for, or written.

After most opcodes comes a ModRM byte: two bits of mode, three of a register, and three of the other
operand. The mode says whether that one is in memory, and how many bytes of offset follow.
"""

from collections.abc import Iterable

CALL, JUMP, HOP, LEA = 0xE8, 0xE9, 0xEB, 0x8D
CONDITIONAL_HOPS, LOOPS = range(0x70, 0x80), range(0xE0, 0xE4)
ESCAPE, CONDITIONAL_JUMPS = 0x0F, range(0x80, 0x90)
"""Those follow the escape. Their conditions are in the order of the hops'."""
INDIRECT, INDIRECT_CALL, INDIRECT_JUMP = 0xFF, 2, 4
"""An opcode, and what stands for its register."""
DISTANCE_BYTES = 4

NO_OFFSET, BYTE_OFFSET, WIDE_OFFSET = 0, 1, 2
BY_NEXT_BYTE, BY_FRAME_POINTER = 4, 5
BY_RIP = BY_FRAME_POINTER
"""Without an offset, that is what the same number means."""
STACK_POINTER_ALONE = 0x24
"""As that next byte."""


def modrm(mode: int, register: int, operand: int) -> int:
    return mode << 6 | register << 3 | operand


def modrms(modes: Iterable[int], operand: int) -> list[int]:
    """With any register."""
    return [modrm(mode, register, operand) for mode in modes for register in range(8)]


FROM_RIP = modrms([NO_OFFSET], BY_RIP)
