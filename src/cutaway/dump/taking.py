"""Takes a dump: reads every process first, and names what it found once they are left alone."""

import os
import resource
from contextlib import ExitStack

from cutaway.dump.library import library
from cutaway.dump.objects import Objects
from cutaway.dump.reading import ProcessReader
from cutaway.dump.result import Activity, Dump, Frame, Link, ProcessDump, State
from cutaway.dump.sighting import Sighting
from cutaway.dump.stacks import Stacks, session_of
from cutaway.dump.waits import Waits, deadlocks
from cutaway.model.errors import CutawayError
from cutaway.model.living import status_of
from cutaway.query.query import FrameMode
from cutaway.recorder.capabilities import ptrace_remedy
from cutaway.recorder.descendants import family_of
from cutaway.recorder.spool import spool_in_memory
from cutaway.spool import facts


def take_dump(pid: int, mode: FrameMode, reads_variables: bool) -> Dump:
    """There can be one in a process's life."""
    _check_is_process(pid)
    session, readers, unread = session_of(pid), [], []
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each binary stays open.
    with ExitStack() as opened:
        opened.callback(os.close, spool := spool_in_memory())
        if not library().cutaway_dump_begin(os.dup(spool)):
            raise MemoryError
        opened.callback(library().cutaway_dump_end)
        for each in family_of(pid):
            try:
                opened.callback(os.close, memory := _open_memory(each))
                readers.append(ProcessReader(Objects(each, memory), reads_variables))
            except CutawayError as error:
                if each == pid:
                    raise
                unread.append(ProcessDump(each, "", notes=[str(error)]))
        steps = (ProcessReader.read_threads, ProcessReader.read_again, ProcessReader.confirm)
        for step in (*steps, ProcessReader.read_tasks):
            for reader in readers:
                step(reader)
        if not readers[0].threads:
            raise CutawayError(f"process {pid} has ended")
        everyone = [each for reader in readers for each in reader.threads + reader.tasks]
        stacks = Stacks(spool, session, [each.stack for each in everyone])
    dump = _named(readers, stacks, mode)
    dump.processes += unread
    return dump


def _check_is_process(pid: int) -> None:
    try:
        leader = int(status_of(pid)["Tgid"])
    except OSError as error:
        raise CutawayError(f"process {pid} is not running") from error
    if leader != pid:
        raise CutawayError(f"{pid} is a thread of process {leader}; give that id")


def _open_memory(pid: int) -> int:
    try:
        if "VmSize" in status_of(pid):
            return os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    except PermissionError as error:
        raise CutawayError(
            f"the kernel refuses to let process {pid} be read; {ptrace_remedy()}"
        ) from error
    except (FileNotFoundError, ProcessLookupError):
        pass
    raise CutawayError(f"process {pid} has ended, or has no memory of its own to read")


def _named(readers: list[ProcessReader], stacks: Stacks, mode: FrameMode) -> Dump:
    waits = Waits(stacks, readers).of
    shown = stacks.shown(mode)
    commands = dict(zip(stacks.processes.pid.tolist(), stacks.processes.command, strict=True))
    holders = {each.holder for each in waits.values()}
    cycles = deadlocks(waits)
    deadlocked = {seen for cycle in cycles for seen in cycle}

    def stack_of(seen: Sighting) -> tuple[Frame, ...]:
        return shown.of(stacks.row_of[seen.stack], seen.variables) if seen.stack else ()

    def urgency(seen: Sighting) -> tuple[bool, ...]:
        """What explains a hang comes first."""
        is_held_up = seen in waits and bool(waits[seen].holder)
        is_running, is_thread = seen.state == State.RUNNING, seen.who.kind == "thread"
        return seen in deadlocked, seen in holders, is_running, is_held_up, is_thread

    processes = []
    for reader in readers:
        pid = reader.objects.pid
        process = ProcessDump(pid, commands.get(pid) or "", notes=reader.notes)
        _describe_python(process, reader, stacks)
        for seen in sorted(reader.threads + reader.tasks, key=urgency, reverse=True):
            wait = waits[seen].wait if seen in waits else None
            activity = Activity(
                seen.state, seen.holds_gil, wait, stack_of(seen), seen.note, seen.system_call
            )
            process.groups.setdefault(activity, []).append(seen.who)
        processes.append(process)
    return Dump(
        processes,
        [
            [Link(seen.who, waits[seen].wait, _site(stack_of(seen))) for seen in cycle]
            for cycle in cycles
        ],
    )


def _describe_python(process: ProcessDump, reader: ProcessReader, stacks: Stacks) -> None:
    if minor := reader.objects.minor:
        process.python = f"3.{minor}" + "t" * reader.objects.layout("is_free_threaded")
    process.gil_holder = next((each.who for each in reader.threads if each.holds_gil), None)
    ids = {fact.id for fact in stacks.known.of(facts.Process) if fact.pid == process.pid}
    if not minor and any(fact.process in ids for fact in stacks.known.of(facts.Interpreter)):
        process.notes.append("its Python is not one that Cutaway knows, so frames are native only")


def _site(stack: tuple[Frame, ...]) -> Frame | None:
    return next((frame for frame in stack if frame.is_mine), None)
