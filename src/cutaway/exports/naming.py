"""What pprof and OTLP both say of a sample: its type, its owner and its frames' code."""

from typing import NamedTuple

from cutaway.model.columnar import NONE
from cutaway.model.labels import labels_by_set
from cutaway.model.methods import Measure, Method
from cutaway.model.profile import ProfileData

# The names under which pprof's own options know these.
_TYPES = {
    "blocked_time": "delay",
    "bytes": "alloc_space",
    "allocations": "alloc_objects",
    "live_bytes_at_end": "inuse_space",
}


class Owner(NamedTuple):
    """A name that is not known is empty, and a number 0."""

    host: str
    pid: int
    process: str
    tid: int
    thread: str
    task: str
    span: str
    labels: dict[str, str]


class Code(NamedTuple):
    function: str
    file: str
    first_line: int


def sample_type(method: Method, measure: Measure) -> str:
    name = method.name if measure.name == "time" else measure.name
    return _TYPES.get(name, name).removesuffix("_events")


def owner_of(profile: ProfileData, context: int) -> Owner:
    contexts, threads, processes = profile.contexts, profile.threads, profile.processes
    thread, task, span_name, label_set = (
        each[context]
        for each in (contexts.thread, contexts.task, contexts.span_name, contexts.labels)
    )
    process = threads.process[thread]
    return Owner(
        host=processes.host[process] or profile.run.host or "",
        pid=max(int(processes.pid[process]), 0),
        process=processes.name[process],
        tid=max(int(threads.tid[thread]), 0),
        thread=threads.name[thread],
        task="" if task == NONE else profile.tasks.name[task],
        span="" if span_name == NONE else profile.span_names.name[span_name],
        labels={} if label_set == NONE else profile.remembered(labels_by_set)[label_set],
    )


def code_of(profile: ProfileData, frame: int) -> Code:
    """Its file is the frame's own, which for code from a header is not the function's."""
    functions, function = profile.functions, profile.frames.function[frame]
    source = profile.frames.source[frame]
    source = functions.source[function] if source == NONE else source
    return Code(
        function=functions.name[function],
        file="" if source == NONE else profile.sources.path[source],
        first_line=max(int(functions.first_line[function]), 0),
    )
