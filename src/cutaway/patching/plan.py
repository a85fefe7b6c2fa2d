"""From a binary to the plan for it."""

import re

from cutaway.patching.answers import answer
from cutaway.patching.binary import Binary
from cutaway.patching.choice import Choice
from cutaway.patching.unwind_tables import pieces_of
from cutaway.patching.x86_64.patcher import Patcher
from cutaway.spool.facts import PatchOutcome

_WALKS_STACKS = "its runtime reads return addresses"
_REFUSALS = {
    "__libc_start_main": "the probes use it",
    "__tls_get_addr": "the probes use it",
    "pthread_getspecific": "the probes use it",
    "__morestack": "it splits its stacks",
    "__asan_init": "it has a sanitizer's runtime",
    "__tsan_init": "it has a sanitizer's runtime",
    "_ZN2v87Isolate10GetCurrentEv": _WALKS_STACKS,
    "AsyncGetCallTrace": _WALKS_STACKS,
    "coreclr_initialize": _WALKS_STACKS,
    "mono_jit_init": _WALKS_STACKS,
    "luaJIT_setmode": _WALKS_STACKS,
    "caml_call_gc": _WALKS_STACKS,
    "hs_init": _WALKS_STACKS,
    "crosscall2": _WALKS_STACKS,
}
"""By a function that the binary defines."""
_MACHINERY = re.compile(
    r"_Unwind_|uw_|__gcc_personality|__x86_|__llvm_retpoline|_start$|_dl_relocate_static_pie$"
)
"""The program's start and its unwinder, which nobody misses."""
_EXAMPLES = 3


def _demangle(symbol: str) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol.partition(".")[0]
    from cutaway.symbols.demangling import demangle

    return demangle(re.sub(r"\.(cold|part|isra|constprop|lto_priv|llvm)\b.*", "", symbol))


def _refusal(binary: Binary) -> str | None:
    for symbol in binary.symbols:
        if symbol.is_defined and symbol.name in _REFUSALS:
            return _REFUSALS[symbol.name]
    if binary.ranges_of(".go.buildinfo"):
        return _WALKS_STACKS
    places = binary.relocations["place"] - binary.code_start
    if not binary.has_plain_code or ((places >= 0) & (places < len(binary.code))).any():
        return "its code is laid out or changed in an unusual way"
    return None


def make_plan(binary: Binary, choice: Choice) -> bytes:
    if refusal := _refusal(binary):
        return answer(PatchOutcome.REFUSED, refusal)
    if any(symbol.name.startswith("__cyg_profile_func_enter") for symbol in binary.symbols):
        return answer(PatchOutcome.NOT_ASKED)  # It has its probes already.
    if not (pieces := pieces_of(binary)):
        return answer(PatchOutcome.REFUSED, "it has no unwind tables")
    functions = {
        each.address: each
        for each in reversed(binary.symbols)
        if each.is_function and each.is_defined
    }
    names = [functions[piece.start].name if piece.start in functions else "" for piece in pieces]

    def is_wanted(name: str) -> bool:
        if _MACHINERY.match(name):
            return False
        return not choice.has_patterns or choice.wants(_demangle(name))

    wanted = [index for index, name in enumerate(names) if is_wanted(name)]
    if not wanted:
        return answer(PatchOutcome.DONE)
    patcher = Patcher(binary, pieces, names)
    patches = {index: patcher.patch(index) for index in wanted if patcher.is_function(index)}
    unsafe = [
        names[index]
        for index, patch in patches.items()
        if not patch and pieces[index].start != binary.entry
    ]
    starts = {piece.start for piece in pieces}
    unsafe += [
        each.name
        for address, each in functions.items()
        if each.size and address not in starts and ".cold" not in each.name and is_wanted(each.name)
    ]
    examples = sorted(filter(None, unsafe), key=len)[:_EXAMPLES]
    return answer(
        PatchOutcome.DONE,
        note="\n".join(map(_demangle, examples)),
        patches=[patch for patch in patches.values() if patch],
        fixups=patcher.stubs.fixups,
        code=bytes(patcher.stubs.content),
        unsafe_count=len(unsafe),
    )
