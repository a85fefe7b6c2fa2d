"""A dump as text."""

import os
from collections import Counter

from cutaway.dump.result import Activity, Dump, Frame, Link, ProcessDump, State, Wait, Who
from cutaway.model.short_names import shortened
from cutaway.model.text import counted
from cutaway.terminal.screen import BOLD, CYAN, DIM, RED, YELLOW, Screen

_MOST_NAMED = 4
_STATES = {
    State.RUNNING: "running",
    State.LOCK: "waiting on a futex",
    State.BLOCKED: "blocked in the kernel",
    State.STOPPED: "stopped",
    State.AWAIT: "suspended",
}


def print_dump(screen: Screen, dump: Dump) -> None:
    for cycle in dump.deadlocks:
        _print_deadlock(screen, cycle)
    for index, process in enumerate(dump.processes):
        if index:
            screen.line()
        _print_process(screen, process)


def _print_deadlock(screen: Screen, cycle: list[Link]) -> None:
    screen.line(f"Deadlock of {counted(len(cycle), 'thread')}", RED)
    for link in cycle:
        text = f"{_named(link.waiter)} is {_waiting(link.waits_for)}"
        screen.paragraph(text, bullet="  ")
        if link.place:
            _print_frame(screen, link.place, "    ", has_variables=False)
    # Each has another holder, so no two are the same.
    waits = Counter(link.waits_for.name for link in cycle if link.waits_for.kind == "lock")
    for name in (name for name, count in waits.items() if count > 1):
        screen.paragraph(f"{name} is a different lock in each of these threads.", bullet="  ")
    screen.line()


def _print_process(screen: Screen, process: ProcessDump) -> None:
    screen.line(f"Process {process.pid}  {process.command}", BOLD)
    kinds = Counter(who.kind for members in process.groups.values() for who in members)
    facts = [f"Python {process.python}"] if process.python else []
    facts += [counted(kinds[kind], kind) for kind in ("thread", "task") if kinds[kind]]
    if process.gil_holder:
        facts.append(f"the GIL is held by {_named(process.gil_holder)}")
    elif any(activity.state == State.GIL for activity in process.groups):
        facts.append("the GIL is changing hands")
    elif process.python and not process.python.endswith("t"):
        facts.append("the GIL is free")
    if facts:
        screen.paragraph(", ".join(facts))
    for note in process.notes:
        screen.paragraph(note, YELLOW, bullet="! ")
    for activity, members in process.groups.items():
        screen.line()
        screen.paragraph(f"{_members(members)}: {_doing(activity)}", CYAN)
        if activity.note:
            screen.paragraph(activity.note, YELLOW, bullet="  ! ")
        _print_stack(screen, activity.stack)


def _print_stack(screen: Screen, stack: tuple[Frame, ...]) -> None:
    shown_repeats, repeats = 3, 0
    for frame, following in zip(stack, [*stack[1:], None], strict=False):
        if repeats < shown_repeats:
            _print_frame(screen, frame, "  ", has_variables=True)
        repeats += 1
        if following != frame:
            if repeats > shown_repeats:
                screen.line(f"  … and {repeats - shown_repeats:,} more of the same", DIM)
            repeats = 0


def _print_frame(screen: Screen, frame: Frame, indent: str, has_variables: bool) -> None:
    place = frame.module if frame.module != frame.function else ""
    if frame.file and frame.line:
        place = f"{os.path.basename(frame.file)}:{frame.line}"
    screen.unbroken(f"{indent}{shortened(frame.function)}  {place}", "" if frame.is_mine else DIM)
    if frame.is_mine and frame.source:
        screen.line(f"{indent}    {frame.source}", BOLD)
    for name, value in frame.locals or () if has_variables else ():
        screen.unbroken(f"{indent}      {name} = {value}")


def _named(who: Who) -> str:
    return f"{who.name} ({who.id})" if who.kind == "thread" else who.name


def _members(members: list[Who]) -> str:
    if len(members) == 1:
        return f"{members[0].kind.capitalize()} {_named(members[0])}"
    names = list(dict.fromkeys(map(_named, members)))
    listed = ", ".join(names[:_MOST_NAMED] + ["…"] * (len(names) > _MOST_NAMED))
    return f"{counted(len(members), members[0].kind)}, {listed}"


def _doing(activity: Activity) -> str:
    doing = _waiting(activity.waits_for) if activity.waits_for else _STATES[activity.state]
    if activity.state == State.BLOCKED and activity.system_call:
        doing = f"blocked in {activity.system_call}"
    return doing + "; holds the GIL" * activity.holds_gil


def _waiting(wait: Wait) -> str:
    timeout = ", with a time-out" * wait.has_timeout
    if wait.kind == "join":
        return f"waiting for {_named(wait.holder) if wait.holder else 'threads'} to end{timeout}"
    is_described = wait.kind in wait.name.partition(" in ")[0].split() and " in " in wait.name
    what = f"the {wait.name}" if is_described or wait.kind == "gil" else f"{wait.kind} {wait.name}"
    if wait.holder:
        what += f", held by {_named(wait.holder)}"
    elif wait.is_abandoned:
        what += ", held by a thread that is gone"
    elif wait.kind == "lock":
        what += ", holder unknown"
    return f"waiting for {what}{timeout}"
