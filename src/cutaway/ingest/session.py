"""Puts a Profile together from a session's spool."""

import time
from dataclasses import replace

import numpy as np

from cutaway.ingest.allocations import with_allocations
from cutaway.ingest.calls import read_calls
from cutaway.ingest.cpu_time import with_cpu_time
from cutaway.ingest.gaps import describe_gaps, describe_unobserved, unfollowed_programs
from cutaway.ingest.handover import with_events
from cutaway.ingest.native_frames import NativeFrames
from cutaway.ingest.pauses import without_pauses
from cutaway.ingest.program import read_origins
from cutaway.ingest.python_frames import PythonFrames
from cutaway.ingest.resources import ResourceNamer
from cutaway.ingest.samples import read_samples
from cutaway.ingest.scheduling import with_time_off_cpu
from cutaway.ingest.source_files import SourceFiles
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import read_stacks
from cutaway.ingest.states import read_stalls, read_states
from cutaway.ingest.survivors import is_still_recording
from cutaway.ingest.tasks import Tasks, read_tasks
from cutaway.ingest.waits import with_waits
from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.memory.declaration import MEMORY
from cutaway.methods.wall.declaration import WALL
from cutaway.model.builder import CodeBuilder
from cutaway.model.profile import Contexts, Cpus, Events, Marks, Profile
from cutaway.model.spool import Session
from cutaway.model.text import decode
from cutaway.store.memory import MemoryStore
from cutaway.symbols.ownership import with_mine


def ingest(session: Session, spool_descriptor: int, embed_sources: bool) -> Profile:
    spool = Spool(spool_descriptor, session.monotonic_start)
    run, origin = session.run, session.monotonic_start
    wall_time = run.wall_time or _unfinished_end(spool, session) - origin
    tasks = read_tasks(spool, session, wall_time)

    spaces = [] if session.is_wide else spool.facts[Record.ADDRESS_SPACE]
    root = next((fact.fields[0].decode() for fact in spaces if fact.fields[0]), "")
    code, origins = CodeBuilder(), read_origins(spool, session, tasks.processes, root)
    sources = SourceFiles(code, session, embed_sources, root)
    native = NativeFrames(spool, code, sources, origins)
    python = PythonFrames(spool, session, code, sources, origins)
    stacks = read_stacks(
        spool,
        session,
        code,
        python,
        native,
        None if session.python_names is None else spool.stacks_of(tasks.thread_ids),
    )
    run = replace(
        run,
        wall_time=wall_time,
        pace=_pace(spool),
        is_wide=session.is_wide,
        lost_records=spool.header.lost_records
        + sum(fact.value for fact in spool.facts[Record.NOTICE]),
        unfollowed_processes=unfollowed_programs(spool, session).total(),
        warnings=run.warnings + describe_gaps(spool, session, native.vanished),
    )
    busy, idle = ([times[index] for times in session.cpu_times.values()] for index in (0, 1))
    profile = Profile(
        run,
        tasks.processes,
        with_time_off_cpu(spool, tasks),
        stacks=stacks.stacks,
        contexts=Contexts.plain(len(tasks.threads)),
        store=MemoryStore({}),
        events=Events.of(name=list(session.events), period=list(session.events.values())),
        cpus=Cpus.of(cpu=list(map(int, session.cpu_times)), busy_time=busy, idle_time=idle),
        marks=_marks(spool, tasks, origin),
        **code.finish(),
    )
    if CPU in profile.methods or WALL in profile.methods:
        samples, unobserved = read_samples(spool, session, tasks, stacks)
        run.estimated_cpu_time = unobserved.estimated
        run.warnings += describe_unobserved(unobserved, session, tasks.cpu_time)
        if CPU in profile.methods:
            profile = with_events(profile, samples=samples)
        if WALL in profile.methods:
            states = read_states(spool, tasks, stacks, samples, origin)
            profile = replace(
                with_events(profile, states=states), stalls=read_stalls(spool, tasks, origin)
            )
    if CALLS in profile.methods:
        profile = with_events(profile, calls=read_calls(spool, tasks, stacks, run, origin))
    if CONTENTION in profile.methods:
        namer = ResourceNamer(spool, profile, python, native)
        profile = with_waits(profile, spool, tasks, stacks, namer, origin)
    if MEMORY in profile.methods:
        profile = with_allocations(profile, spool, tasks, stacks, origin)
    profile = with_cpu_time(profile, spool, tasks)
    return with_mine(without_pauses(profile, spool, session, tasks), session.mine)


def _marks(spool: Spool, tasks: Tasks, origin: int) -> Marks:
    facts = spool.facts[Record.MARK]
    return Marks.of(
        timestamp=[fact.timestamp - origin for fact in facts],
        thread=index_of(tasks.thread_ids, np.array([fact.id for fact in facts], np.uint32)),
        name=[decode(fact.fields[0]) for fact in facts],
    )


def _pace(spool: Spool) -> float | None:
    """Work gets done in proportion to speed, so it is speeds that are averaged."""
    times = np.maximum(spool.bulk[Record.PACE]["weight"], 1)
    return float(1 / np.mean(1 / times)) if len(times) else None


def _unfinished_end(spool: Spool, session: Session) -> int:
    """Now, or the last that was heard."""
    if is_still_recording(spool, session):
        return time.monotonic_ns()
    times = [times for _, times in spool.activity()]
    times += [spool.bulk[kind]["timestamp"] for kind in (Record.EVENT, Record.OFF_CPU)]
    times.append(np.array([facts[-1].timestamp for facts in spool.facts.values() if facts], "i8"))
    return max(int(each.max(initial=session.monotonic_start)) for each in times)
