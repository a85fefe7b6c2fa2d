"""Frames for addresses that lie in no binary."""

from cutaway.ingest.known_facts import KnownFacts
from cutaway.model.builder import CodeBuilder
from cutaway.model.profile import Kind, Role
from cutaway.spool import facts
from cutaway.spool.records import FRAME_KIND_SHIFT, KERNEL_TAG, SPACE_TAG_SHIFT
from cutaway.spool.session import Session
from cutaway.symbols.tables import Symbol, jit_symbols, kernel_symbols

GENERATED_CODE = "[generated code]"
_JIT_CODE = "[JIT code]"
_KERNEL_BITS = 2**64 - 2**FRAME_KIND_SHIFT
"""The top of a kernel address, in whose place a frame has its kind."""


def address_frames(
    known: KnownFacts, session: Session, code: CodeBuilder, raw_frames: list[int]
) -> dict[int, int]:
    by_tag: dict[int, list[int]] = {}
    for frame in raw_frames:
        by_tag.setdefault(frame >> SPACE_TAG_SHIFT, []).append(frame)
    frames = {}
    if in_kernel := by_tag.pop(KERNEL_TAG, []):
        symbols = kernel_symbols([frame | _KERNEL_BITS for frame in in_kernel])
        for frame in in_kernel:
            symbol = symbols.get(frame | _KERNEL_BITS)
            # An offset, because the kernel's own addresses are a secret.
            offset = (frame | _KERNEL_BITS) - symbol.start if symbol else None
            frames[frame] = _add(code, symbol, "[kernel]", offset, Role.LIBRARY)

    maps: dict[int, list[str]] = {}
    spaces = {fact.id: (fact.pid, "") for fact in known.of(facts.Process)}
    spaces |= {
        fact.process: (fact.inner_pid, fact.root.decode()) for fact in known.of(facts.AddressSpace)
    }
    for space, (pid, root) in spaces.items():
        maps.setdefault(space % KERNEL_TAG, []).append(f"{root}/tmp/perf-{pid}.map")
    since = 0 if session.is_wide else (session.running_since or session.run.started_at or 0) - 1
    for tag, tagged in by_tag.items():
        addresses = [frame % (1 << SPACE_TAG_SHIFT) for frame in tagged]
        symbols = {}
        for path in maps.get(tag, []):
            symbols |= jit_symbols(path, since, addresses)
        for frame, address in zip(tagged, addresses, strict=True):
            symbol = symbols.get(address)
            # Python's own perf trampolines repeat frames that are there already.
            is_repeat = symbol and symbol.name.startswith("py::") and not session.is_wide
            frames[frame] = _add(
                code,
                symbol,
                GENERATED_CODE,
                address,
                Role.INTERPRETER if is_repeat else Role.LIBRARY,
            )
    return frames


def jit_frame(code: CodeBuilder) -> int:
    """For all that CPython's JIT compiled. It does the evaluator's work, and is hidden like it."""
    function = code.functions.add(
        name=_JIT_CODE,
        module=code.modules.add(name=_JIT_CODE, package="python"),
        kind=Kind.NATIVE.value,
        role=Role.INTERPRETER.value,
    )
    return code.frames.add(function=function, inline_depth=0)


def _add(
    code: CodeBuilder, symbol: Symbol | None, otherwise: str, address: int | None, role: Role
) -> int:
    name, module = symbol[2:] if symbol else (otherwise, otherwise)
    function = code.functions.add(
        name=name,
        module=code.modules.add(name=module, package=module),
        kind=Kind.NATIVE.value,
        role=role.value,
        is_unnamed=not symbol,
    )
    return code.frames.add(
        function=function, inline_depth=0, **({} if address is None else {"address": address})
    )
