"""What to say of the native code that was patched, and of that which was not."""

import os
from collections.abc import Iterator, Sequence

from cutaway.model import processor
from cutaway.model.text import decode
from cutaway.model.units import format_time
from cutaway.spool.facts import Patching, PatchOutcome

_MOST_NAMED, _LONG_WAIT = 3, 500_000_000
_WHY_NOT = {
    PatchOutcome.NO_PLAN: "it could not reach the recorder",
    PatchOutcome.DENIED: "the system did not let its code be changed",
    PatchOutcome.SHADOW_STACK: "it runs with a shadow stack",
}
_LIMITS = {
    PatchOutcome.NO_SITES: (
        "Native calls came from over 65,536 places. Those from the rest are counted, but their "
        "time and their callees go to the caller; probe less with --include or --exclude."
    ),
    PatchOutcome.CALLS_LOST: (
        "A signal handler interrupted a probe and made over 1,024 calls, so some are not counted."
    ),
}


def _name(fact: Patching) -> str:
    return os.path.basename(decode(fact.path))


def _listed(names: Sequence[str], count: int) -> str:
    shown, rest = ", ".join(names[:_MOST_NAMED]), count - len(names[:_MOST_NAMED])
    return f"{shown} and {rest:,} more" if rest else shown


def _left_alone(facts: Sequence[Patching]) -> str:
    count = sum(fact.unsafe_count for fact in facts)
    total = count + sum(fact.patched_count for fact in facts)
    names = [name for fact in facts for name in decode(fact.note).splitlines()]
    binaries = _listed([_name(fact) for fact in facts], len(facts))
    return (
        f"{count:,} of {total:,} functions in {binaries} could not be patched safely"
        f"{f' ({_listed(names, count)})' if names else ''}. Calls to "
        f"{'it' if count == 1 else 'them'} are not counted, and the time goes to the caller."
    )


def patching_warnings(facts: Sequence[Patching]) -> Iterator[str]:
    slowest = max(facts, key=lambda fact: fact.waited, default=None)
    if slowest and slowest.waited > _LONG_WAIT:
        yield (
            f"The wall time includes {format_time(slowest.waited)} of planning how to patch "
            f"{_name(slowest)}, which is in no call. The plan is cached for the next run."
        )
    facts = list({(fact.path, fact.outcome): fact for fact in facts}.values())
    if partly := [
        each for each in facts if each.outcome == PatchOutcome.DONE and each.unsafe_count
    ]:
        yield _left_alone(partly)
    unpatched: dict[str, list[str]] = {}
    for fact in facts:
        outcome = (
            PatchOutcome(fact.outcome) if fact.outcome in set(PatchOutcome) else PatchOutcome.DONE
        )
        if outcome in _LIMITS:
            yield _LIMITS[outcome]
        elif why := decode(fact.note) if outcome == PatchOutcome.REFUSED else _WHY_NOT.get(outcome):
            unpatched.setdefault(why, []).append(_name(fact))
    for why, names in unpatched.items():
        yield f"No function of {_listed(names, len(names))} is probed: {why}."


def why_no_native_calls(facts: Sequence[Patching], was_running: bool) -> str | None:
    rebuild = "so native code has probes only if it was built with -finstrument-functions."
    if not processor.CAN_PATCH:
        return f"Functions are patched only on x86-64, {rebuild}"
    if was_running:
        return f"A process that is already running is not patched, {rebuild}"
    passed = list(
        dict.fromkeys(_name(each) for each in facts if each.outcome == PatchOutcome.PASSED_BY)
    )
    if not passed:
        return None
    return (
        f"Launchers and installed programs are patched only if --include names them: here "
        f"{_listed(passed, len(passed))}."
    )
