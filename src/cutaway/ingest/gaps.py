"""What a recording missed, in words."""

import os
from collections import Counter

from cutaway.ingest.spool_file import Record, Spool
from cutaway.model.masking import masked_text
from cutaway.model.methods import CALLS
from cutaway.model.spool import FIRST_EXEC_ID, Session, Verdict
from cutaway.model.text import counted, decode, storable

_FROM_OUTSIDE = "`--event task-clock` samples it from outside, given perf events"
_REASONS = {
    Verdict.FOLLOWED: "it ended, or changed its environment, before the agent was loaded",
    Verdict.STATIC: f"it is statically linked; {_FROM_OUTSIDE}",
    Verdict.PRIVILEGED: "it runs set-uid, set-gid or with capabilities; record a plain copy",
    Verdict.FOREIGN: f"it is built for another C library or processor; {_FROM_OUTSIDE}",
    Verdict.GO: f"it is a Go program; {_FROM_OUTSIDE}",
    Verdict.UNREADABLE: "its file cannot be read",
    Verdict.OUT_OF_REACH: "it cannot read the agent or reach the spool, as in another root",
    Verdict.NO_ROOM: "its limit on memory (`ulimit -v` or `-d`) is under 256 MiB, which leaves no "
    f"room for the agent; {_FROM_OUTSIDE}",
}
_NOTICES = {
    1: "The kernel refused a CPU timer, so system time may be missing; raise `ulimit -i`.",
    2: "A process confined its own system calls (seccomp); its recording ends there.",
    3: "A thread passed the limit on call paths. Counts and exclusive times are whole, but "
    "functions under [path limit] lack their callees' time; raise --max-paths.",
    4: "sys.monitoring had no free tool id, so Python calls are missing.",
    5: (
        "The recorder could not take turns with a Python thread on its processor, so many samples "
        "lack Python frames. Give the recorder the program's processors and no lower a priority."
    ),
    6: (
        "A process's memory could not be read, so it lacks Python frames and blocked time. That "
        "takes CAP_SYS_PTRACE, or the same user and kernel.yama.ptrace_scope=0."
    ),
    7: (
        "Samples came faster than they could be taken, and some were lost; use a lower --rate or "
        "a longer period."
    ),
    8: "A thread's event counter could not be opened; raise `ulimit -n`.",
    9: "With greenlet, calls that lie deeper than half of a thread's stack are not counted.",
    10: "The kernel paused an event that fired too often, so its count is low; raise its period.",
    11: "ThreadSanitizer watches a process's locks, so they are not recorded; use a plain build.",
    12: "A program's malloc is its own or a sanitizer's, so those blocks are not recorded.",
}
_SAMPLE_TICK = 2


def unfollowed_programs(spool: Spool, session: Session) -> Counter[tuple[str, Verdict]]:
    heard_from = {fact.value for fact in spool.facts[Record.PROCESS]}
    heard_from |= {fact.id for fact in spool.facts[Record.EXEC_FAILED]}
    attempts = (
        []
        if session.verdict is None
        else [(FIRST_EXEC_ID, storable(session.run.command[0]), session.verdict)]
    )
    attempts += [(fact.id, decode(fact.fields[1]), fact.flags) for fact in spool.facts[Record.EXEC]]
    return Counter(
        (os.path.basename(masked_text(path)), Verdict(verdict))
        for exec_id, path, verdict in attempts
        if exec_id not in heard_from
    )


def describe_gaps(spool: Spool, session: Session, vanished: list[str]) -> list[str]:
    warnings = [
        f"{name} ran{f' {count:,} times' if count > 1 else ''} but was not recorded: "
        f"{_REASONS.get(verdict, _REASONS[Verdict.UNREADABLE])}."
        for (name, verdict), count in unfollowed_programs(spool, session).most_common(10)
    ]
    for minor in {fact.value for fact in spool.facts[Record.INTERPRETER] if not fact.flags}:
        warnings.append(
            f"This build of Python{f' 3.{minor}' if minor else ''} is not one that Cutaway knows "
            "(CPython 3.10 to 3.15, free-threaded up to 3.14), so it shows native frames only."
        )
    warnings += {_NOTICES[fact.flags] for fact in spool.facts[Record.NOTICE]}
    if spool.header.is_full:
        warnings.append(
            "The spool or its disk filled up, so the recording ends early; set TMPDIR to a "
            "larger disk, or lower --rate."
        )
    if spool.header.lacked_memory:
        warnings.append(
            "A process's limit on memory left the agent no room, so some of its threads or events "
            "are missing; raise `ulimit -v` or `-d`."
        )
    elif spool.header.lost_records and not spool.header.is_full:
        warnings.append(f"{counted(spool.header.lost_records, 'record')} could not be written.")
    ticks = spool.bulk[Record.SAMPLE]["flags"] & _SAMPLE_TICK != 0
    if ticks.any() and ticks.mean() > 0.1 and spool.settings.period < 4_000_000:
        warnings.append(
            "Perf events were denied or used up, so samples were taken at the kernel's tick and "
            "each counts for several periods; `cutaway doctor` tells how to get the full rate."
        )
    if CALLS.name in session.run.methods and not len(spool.bulk[Record.CALL_TOTALS]):
        warnings.append(
            "No call was probed. C and C++ need to be built with -finstrument-functions, and "
            "--include takes names as the functions view shows them."
        )
    if session.is_paused and session.python_names is None and not spool.facts[Record.PAUSE]:
        warnings.append("The program never called cutaway.resume(), so --paused recorded nothing.")
    if vanished:
        warnings.append(
            f"{', '.join(sorted(set(vanished))[:5])} changed or vanished during the run, so no "
            "names could be read from there."
        )
    return warnings
