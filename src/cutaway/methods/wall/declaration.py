"""What the wall method records and shows."""

from cutaway.methods.cpu.declaration import CPU
from cutaway.model.methods import SAMPLES, TIME, Measure, Method, State
from cutaway.model.units import Unit

STATE_MEASURES = tuple(
    Measure(
        f"{state.name.lower()}_time",
        f"{title} Time",
        Unit.NANOSECONDS,
        meaning,
        "inclusive",
        is_state=True,
        formula=f"if(state = {state}, time, 0)",
    )
    for state, title, meaning in (
        (State.RUNNING, "Running", "On a processor"),
        (State.RUNNABLE, "Runnable", "Waiting for a processor"),
        (State.GIL, "GIL", "Waiting for the GIL"),
        (State.LOCK, "Lock", "Waiting for a lock, a condition, a queue or a thread"),
        (State.IO, "I/O", "Waiting for a file, a pipe, a socket or a page"),
        (State.SLEEP, "Sleep", "Waiting for a timer, a signal or a child"),
        (State.AWAIT, "Await", "Suspended, as a task"),
    )
)


WALL = Method(
    name="wall",
    title="Wall",
    table="states",
    measures=(TIME, SAMPLES, *STATE_MEASURES),
    count=SAMPLES,
    ingest="cutaway.methods.wall.ingest:Ingest",
    analysis="cutaway.methods.wall.analysis:WallAnalysis",
    sections=("lines", "hot-path", "functions"),
    agent_flag=16 | CPU.agent_flag,
    is_sampled=True,
    polls_threads=True,
    takes_all_waits=True,
)
