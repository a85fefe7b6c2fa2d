"""A plan, as the agent reads it."""

from array import array
from collections.abc import Sequence

from cutaway.spool.facts import PatchOutcome
from cutaway.spool.patching import Patch, PlanHeader

_LONGEST_NOTE = 1000


def answer(
    outcome: PatchOutcome,
    note: str = "",
    patches: Sequence[Patch] = (),
    fixups: Sequence[int] = (),
    code: bytes = b"",
    unsafe_count: int = 0,
) -> bytes:
    text = note.encode(errors="replace")[:_LONGEST_NOTE]
    code += bytes(-len(code) % 8)  # The agent puts numbers after it.
    header = PlanHeader(
        outcome=outcome,
        patch_count=len(patches),
        fixup_count=len(fixups),
        note_bytes=len(text),
        code_bytes=len(code),
        unsafe_count=unsafe_count,
    )
    return b"".join([bytes(header), *map(bytes, patches), array("I", fixups).tobytes(), text, code])
