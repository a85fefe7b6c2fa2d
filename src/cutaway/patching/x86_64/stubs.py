"""Makes the stubs that native/arch/x86_64/patching/patching.h describes."""

import re
import struct

from cutaway.patching.x86_64.code import LONGEST_INSTRUCTION, Code, Instruction
from cutaway.patching.x86_64.encoding import (
    CONDITIONAL_HOPS,
    CONDITIONAL_JUMPS,
    DISTANCE_BYTES,
    ESCAPE,
    FROM_RIP,
    INDIRECT,
    INDIRECT_CALL,
    INDIRECT_JUMP,
    JUMP,
    modrm,
)
from cutaway.spool.patching import STUB_ALIGNMENT

_CALL_THROUGH_SLOT = bytes.fromhex("ff15")  # call *DISTANCE(%rip)
_GO_TO_SITE = bytes.fromhex("488d642408 ff6424e8")  # lea 8(%rsp), %rsp; jmp *-24(%rsp)
_JUMP, _TRAP = bytes([JUMP]), b"\xcc"
# A moved call must leave its old return address, which exceptions look up. The call over a trap
# makes room for it, and keeps the processor's prediction of later returns in step.
_BEFORE_RETURN_ADDRESS = bytes.fromhex("e801000000 cc 50 488d05")  # ...; push %rax; lea
_AFTER_RETURN_ADDRESS = bytes.fromhex("4889442408 58")  # mov %rax, 8(%rsp); pop %rax
_IMMOVABLE = re.compile(r"loop.*|j[er]?cxz|xbegin|sys.*|int.*|ud\d|hlt|iret.*|retf.*|lcall|ljmp")
_RIP_OPERAND = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_INDIRECT_START = re.compile(rb"\x3e?[\x40-\x4f]?\xff")
"""With no other prefixes than notrack and REX."""
_CALL_TO_JUMP = modrm(0, INDIRECT_JUMP - INDIRECT_CALL, 0)
_WORD = 8


def _distance_at(instruction: Instruction, content: bytes) -> int | None:
    """Where it has its distance from rip, if it has one."""
    if not (operand := _RIP_OPERAND.search(instruction.operands)):
        return None
    wanted = struct.pack("<i", int((operand[1] or "") + (operand[2] or "0"), 0))
    places = range(2, len(content) - 3)
    return next(
        at for at in places if content[at - 1] in FROM_RIP and content.startswith(wanted, at)
    )


def _far_form(conditional: bytes) -> bytes:
    """The opcode of a jump with a wide distance, and the same condition."""
    far = conditional[:-DISTANCE_BYTES][-2:]
    if len(far) == 2 and far[0] == ESCAPE and far[1] in CONDITIONAL_JUMPS:
        return far
    *_prefixes, opcode, _distance = conditional
    return bytes([ESCAPE, CONDITIONAL_JUMPS[CONDITIONAL_HOPS.index(opcode)]])


def _can_move(instruction: Instruction, content: bytes) -> bool:
    if instruction.verb == "call" and instruction.target is None:
        return "rsp" not in instruction.operands and bool(_INDIRECT_START.match(content))
    pops_arguments = instruction.verb == "ret" and instruction.operands
    return not (
        _IMMOVABLE.fullmatch(instruction.verb) or pops_arguments or "eip" in instruction.operands
    )


def movable(code: Code, entry: int, end: int, size: int) -> list[Instruction] | None:
    """The instructions that a patch of this size displaces. Only a function that is shorter than
    the patch gives less."""
    moved = []
    for instruction in code.decode(entry, min(end, entry + size - 1 + LONGEST_INSTRUCTION)):
        if not _can_move(instruction, code.binary.code_at(instruction.address, instruction.end)):
            return None
        moved.append(instruction)
        if instruction.end >= entry + size:
            return moved
        if instruction.verb in ("ret", "jmp", "call"):
            # Whatever follows has another way in.
            return moved if instruction.end == end and instruction.verb != "call" else None
    return None


class Stubs:
    def __init__(self, code: Code) -> None:
        self._binary = code.binary
        self.content = bytearray(_WORD)
        self.fixups: list[int] = []

    def add(self, moved: list[Instruction]) -> int:
        """Returns the stub's offset."""
        self.content += _TRAP * (_WORD + -(len(self.content) + _WORD) % STUB_ALIGNMENT)
        stub = len(self.content)
        to_first_word = -(stub + len(_CALL_THROUGH_SLOT) + DISTANCE_BYTES)
        self.content += _CALL_THROUGH_SLOT + struct.pack("<i", to_first_word) + _GO_TO_SITE
        for instruction in moved:
            self._move(instruction)
        if moved[-1].verb not in ("ret", "jmp", "call"):
            self._refer(_JUMP, moved[-1].end)
        return stub

    def _refer(self, before: bytes, address: int, after: bytes = b"") -> None:
        """Adds an instruction that has a distance to an address of the binary's."""
        self.content += before
        self.fixups.append(len(self.content))
        distance = address - (len(self.content) + DISTANCE_BYTES + len(after))
        self.content += struct.pack("<I", distance % 2**32) + after

    def _move(self, instruction: Instruction) -> None:
        content = bytearray(self._binary.code_at(instruction.address, instruction.end))
        target, at = instruction.target, _distance_at(instruction, bytes(content))
        if instruction.verb == "call":
            self._refer(_BEFORE_RETURN_ADDRESS, instruction.end)
            self.content += _AFTER_RETURN_ADDRESS
            if target is None:
                content[content.index(INDIRECT) + 1] += _CALL_TO_JUMP
        if target is not None and instruction.verb in ("call", "jmp"):
            self._refer(_JUMP, target)
        elif target is not None:
            self._refer(_far_form(bytes(content)), target)
        elif at is not None:
            address = instruction.end + struct.unpack_from("<i", content, at)[0]
            self._refer(bytes(content[:at]), address, bytes(content[at + DISTANCE_BYTES :]))
        else:
            self.content += content
