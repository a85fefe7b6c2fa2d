"""What a recording missed, in words."""

import os
import re
from collections import Counter

from cutaway.ingest.intake import Intake
from cutaway.model.masking import masked_text
from cutaway.model.text import counted, decode, storable
from cutaway.spool import facts
from cutaway.spool.facts import NoticeKind
from cutaway.spool.header import FIRST_EXEC_ID, Verdict

_FROM_OUTSIDE = (
    "`cutaway record` samples it from outside for cpu, wall and contention, given perf events, or "
    "ptrace and a few milliseconds"
)
_REASONS = {
    Verdict.FOLLOWED: "it ended, or changed its environment, before the agent was loaded",
    Verdict.STATIC: f"it is statically linked; {_FROM_OUTSIDE}",
    Verdict.PRIVILEGED: "it runs set-uid, set-gid or with capabilities; record a plain copy",
    Verdict.FOREIGN: "it is built for another C library, too old a glibc, or another processor; "
    f"{_FROM_OUTSIDE}",
    Verdict.GO: f"it is a Go program; {_FROM_OUTSIDE}",
    Verdict.UNREADABLE: "its file cannot be read",
    Verdict.OUT_OF_REACH: "it cannot read the agent or reach the spool, as in another root",
    Verdict.NO_ROOM: "its limit on memory (`ulimit -v` or `-d`) is under 256 MiB, which leaves no "
    f"room for the agent; {_FROM_OUTSIDE}",
}
_NOTICES: dict[int, str] = {
    NoticeKind.NO_TIMER: (
        "The kernel refused a CPU timer, so a thread's system time has no samples; each timer "
        "counts against `ulimit -i`."
    ),
    NoticeKind.SECCOMP: (
        "A process confined its own system calls (seccomp); its recording ends there."
    ),
    NoticeKind.TOO_MANY_TASKS: (
        "A process had more than 16,384 tasks, and from outside only that many are sampled."
    ),
    NoticeKind.NO_MONITORING: "sys.monitoring had no free tool id, so Python calls are missing.",
    NoticeKind.NO_STOPS: (
        "The recorder got no turn on a Python thread's processor, so many samples lack Python "
        "frames. It needs the program's processors, and no lower a priority."
    ),
    NoticeKind.STOPS_REFUSED: (
        "The kernel refused to let a thread be stopped, so its CPU time has no samples. It may "
        "have a debugger, or more privileges than the recorder."
    ),
    NoticeKind.NO_READING: (
        "A process's memory could not be read, so it lacks Python frames and blocked time. That "
        "takes CAP_SYS_PTRACE, or the same user and kernel.yama.ptrace_scope=0."
    ),
    NoticeKind.NO_SAMPLED_WAITS: (
        "A process could not be read from outside, so it lacks the waits that no hook sees. That "
        "takes CAP_SYS_PTRACE, or the same user and kernel.yama.ptrace_scope=0."
    ),
    NoticeKind.GO_LOCKS: (
        "A Go runtime's waiting goroutines could not be read, so waits for its locks are missing. "
        "That takes Go 1.18 or later, and only one runtime in a process."
    ),
    NoticeKind.SAMPLES_LOST: (
        "The kernel's buffer filled before the recorder read it, so samples were lost. It lasts "
        "longer at a lower --rate, or with a longer period."
    ),
    NoticeKind.NO_COUNTER: (
        "The kernel refused a thread's event counter, so its events are missing; each counter "
        "counts against `ulimit -n`."
    ),
    NoticeKind.COUNTER_TAKEN: (
        "For part of the time a thread had no counter for its event, so the counts of its calls "
        "are too low; end what else uses the counters."
    ),
    NoticeKind.SKID: (
        "Samples of a hardware event have skid here: they land some instructions after their "
        "cause, so trust functions more than lines."
    ),
    NoticeKind.TOO_DEEP: (
        "With greenlet, calls that lie deeper than half of a thread's stack are not counted."
    ),
    NoticeKind.THROTTLED: (
        "The kernel paused an event that fired too often, so its count is too low, and any CPI "
        "is wrong; raise its period, or kernel.perf_event_max_sample_rate."
    ),
    NoticeKind.SANITIZED_LOCKS: (
        "ThreadSanitizer watches a process's locks, so they are not recorded; use a plain build."
    ),
    NoticeKind.OWN_MALLOC: (
        "A program's malloc is its own or a sanitizer's, so those blocks are not recorded."
    ),
    NoticeKind.WIDE_ADDRESSES: (
        "An allocator gave out addresses of over 48 bits, as memory tagging does, so those blocks "
        "are not recorded."
    ),
    NoticeKind.NO_RESIDENCE: (
        "A process could not read its own status in /proc, so its resident growth is missing."
    ),
    NoticeKind.OLD_WAITS: (
        "Some threads never ran during the recording. A wait that began before it is only "
        "sampled, and has no holder; `cutaway dump` shows more."
    ),
    NoticeKind.FREE_LISTS: (
        "An interpreter's free lists could not be closed, so a float, tuple, list or dict may "
        "stand under the line that made an earlier one."
    ),
}
_PYTHON_BINARY = re.compile(rb"/(lib)?python3[^/]*$")


def unfollowed_programs(intake: Intake) -> Counter[tuple[str, Verdict]]:
    known, session = intake.facts, intake.session
    heard_from = {fact.exec_id for fact in known.of(facts.Process)}
    heard_from |= {fact.exec_id for fact in known.of(facts.ExecFailed)}
    attempts = (
        []
        if session.verdict is None or intake.origin not in intake.judged_execs
        else [(FIRST_EXEC_ID, storable(session.run.command[0]), session.verdict)]
    )
    attempts += [
        (fact.id, decode(fact.path), fact.verdict)
        for fact in known.of(facts.Exec)
        if fact.timestamp in intake.judged_execs
    ]
    return Counter(
        (os.path.basename(masked_text(path)), Verdict(verdict))
        for exec_id, path, verdict in attempts
        if exec_id not in heard_from
    )


def describe_gaps(intake: Intake) -> list[str]:
    known, session, header = intake.facts, intake.session, intake.spool.header
    warnings = [
        f"{name} ran{f' {count:,} times' if count > 1 else ''} but was not recorded: "
        f"{_REASONS.get(verdict, _REASONS[Verdict.UNREADABLE])}."
        for (name, verdict), count in unfollowed_programs(intake).most_common(10)
    ]
    for minor in {fact.minor for fact in known.of(facts.Interpreter) if not fact.is_known}:
        warnings.append(
            f"This build of Python{f' 3.{minor}' if minor else ''} is not one that Cutaway knows "
            "(CPython 3.10 to 3.15, free-threaded up to 3.14), so it shows native frames only."
        )
    warnings += sorted({_NOTICES[fact.kind] for fact in known.of(facts.Notice)})
    lost_count = header.lost_records - intake.told_losses
    if header.is_full:
        warnings.append(
            "The spool or its disk filled up faster than it was emptied, so the recording ends "
            "early. It may take half of what is free in TMPDIR, and 8 GiB at most."
        )
    if header.lacked_memory:
        warnings.append(
            "A process's limit on memory left the agent no room, so some of its threads or events "
            "are missing; raise `ulimit -v` or `-d`."
        )
    elif lost_count and not header.is_full:
        warnings.append(f"{counted(lost_count, 'record')} could not be written.")
    if session.is_wide and any(_PYTHON_BINARY.search(fact.path) for fact in known.of(facts.Module)):
        warnings.append(
            "--all and --cgroup cannot read Python frames, so Python processes show the "
            "interpreter's C functions; --pid reads them."
        )
    if session.saw_only_waits:
        warnings.append(
            "The process used next to no CPU time, so its waiting was recorded instead, as with "
            "--method wall."
        )
    is_whole = not intake.is_endless
    if (
        is_whole
        and session.is_paused
        and session.python_names is None
        and not known.of(facts.Pause)
    ):
        warnings.append("The program never called cutaway.resume(), so --paused recorded nothing.")
    has_patterns = bytes(header.settings.span_patterns).startswith(b"@")
    if is_whole and has_patterns and not len(intake.spans.values):
        warnings.append("--span matched no function that was called. Generators make no spans.")
    if vanished := intake.stacks.names.native.vanished:
        warnings.append(
            f"{', '.join(sorted(set(vanished))[:5])} changed or vanished during the run, so no "
            "names could be read from there."
        )
    return warnings
