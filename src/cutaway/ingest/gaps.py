"""What a recording missed, in words."""

import os
import re
from collections import Counter

from cutaway.ingest.samples import Unobserved
from cutaway.ingest.spool_file import Notice, Record, Spool
from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.wall.declaration import WALL
from cutaway.model.masking import masked_text
from cutaway.model.profile import Marker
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
_NOTICES: dict[int, str] = {
    Notice.NO_TIMER: (
        "The kernel refused a CPU timer, so a thread's system time has no samples; each timer "
        "counts against `ulimit -i`."
    ),
    Notice.SECCOMP: "A process confined its own system calls (seccomp); its recording ends there.",
    Notice.GREENLETS: (
        "The program switched between greenlets, which `calls` does not tell apart. Counts are "
        "exact, but one greenlet's calls and time may stand under another's."
    ),
    Notice.NO_MONITORING: "sys.monitoring had no free tool id, so Python calls are missing.",
    Notice.NO_STOPS: (
        "The recorder got no turn on a Python thread's processor, so many samples lack Python "
        "frames. It needs the program's processors, and no lower a priority."
    ),
    Notice.NO_READING: (
        "A process's memory could not be read, so it lacks Python frames and blocked time. That "
        "takes CAP_SYS_PTRACE, or the same user and kernel.yama.ptrace_scope=0."
    ),
    Notice.SAMPLES_LOST: (
        "The kernel's buffer filled before the recorder read it, so samples were lost. It lasts "
        "longer at a lower --rate, or with a longer period."
    ),
    Notice.NO_COUNTER: (
        "The kernel refused a thread's event counter, so its events are missing; each counter "
        "counts against `ulimit -n`."
    ),
    Notice.TOO_DEEP: (
        "With greenlet, calls that lie deeper than half of a thread's stack are not counted."
    ),
    Notice.THROTTLED: (
        "The kernel paused an event that fired too often, so its count is low; raise its period."
    ),
    Notice.SANITIZED_LOCKS: (
        "ThreadSanitizer watches a process's locks, so they are not recorded; use a plain build."
    ),
    Notice.OWN_MALLOC: (
        "A program's malloc is its own or a sanitizer's, so those blocks are not recorded."
    ),
    Notice.FREE_LISTS: (
        "An interpreter's free lists could not be closed, so a float, tuple, list or dict may "
        "stand under the line that made an earlier one."
    ),
}
_NOTICEABLE_SHARE, _NOTICEABLE_TIME = 0.02, 20_000_000
_SAMPLE_TICK = 2
_PYTHON_BINARY = re.compile(rb"/(lib)?python3[^/]*$")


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
    warnings += sorted({_NOTICES[fact.flags] for fact in spool.facts[Record.NOTICE]})
    if spool.header.is_full:
        is_sampled = {CPU.name, WALL.name} & set(session.run.methods)
        warnings.append(
            "The spool or its disk filled up, so the recording ends early. It may take half of "
            "what is free in TMPDIR, and 8 GiB at most."
            + (" A lower --rate needs less." if is_sampled else "")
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
        needs = []
        if not spool.facts[Record.INTERPRETER]:
            needs.append("Native code has probes only if it was built with -finstrument-functions.")
        if any(spool.settings.patterns):
            needs.append("--include and --exclude take names as the functions view shows them.")
        warnings.append(" ".join(["No call was probed.", *needs]))
    if any(fact.fields == [b"_interpreters", b"create"] for fact in spool.facts[Record.BUILTIN]):
        warnings.append(
            "The program made a subinterpreter, whose calls are not probed; their time goes to "
            "the call that ran it."
        )
    if session.is_wide and any(
        _PYTHON_BINARY.search(fact.fields[0]) for fact in spool.facts[Record.MODULE]
    ):
        warnings.append(
            "--all and --cgroup cannot read Python frames, so Python processes show the "
            "interpreter's C functions; --pid reads them."
        )
    if session.is_paused and session.python_names is None and not spool.facts[Record.PAUSE]:
        warnings.append("The program never called cutaway.resume(), so --paused recorded nothing.")
    if vanished:
        warnings.append(
            f"{', '.join(sorted(set(vanished))[:5])} changed or vanished during the run, so no "
            "names could be read from there."
        )
    return warnings


def describe_unobserved(unobserved: Unobserved, session: Session, cpu_time: int) -> list[str]:
    """The causes that the recording proves. The self-check gives the amount."""
    causes = {
        "A thread blocked SIGURG, which the program handles and the sampler needs, so what it did "
        f"meanwhile is {Marker.NOT_SAMPLED}.": unobserved.signal_blocked,
        "A signal handler or a signal mask held the sampler's signal back, so what ran meanwhile "
        f"is {Marker.NOT_SAMPLED}.": unobserved.signal_held_up,
        f"This user may not sample the kernel from outside, so system time is {Marker.NOT_SAMPLED};"
        " that takes CAP_PERFMON, or kernel.perf_event_paranoid=1.": (
            unobserved.unexplained if session.lacks_system_time else 0
        ),
    }
    noticeable = max(cpu_time * _NOTICEABLE_SHARE, _NOTICEABLE_TIME)
    return [cause for cause, time in causes.items() if time > noticeable]
