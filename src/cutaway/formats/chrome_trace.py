"""Chrome's trace events: V8's samples become the cpu method, and durations the calls method."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from cutaway.formats.cpuprofile import add_samples, stacks_of
from cutaway.formats.importer import Importer, amount
from cutaway.formats.text import json_has, json_of
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

Event = dict[str, Any]


@dataclass
class _Span:
    begin: int
    end: int
    event: Event
    stack: int = NONE
    in_callees: int = 0


def recognises(start: bytes) -> bool:
    return json_has(start, r'"(traceEvents|ph)"\s*:')


def read(path: Path, importer: Importer) -> ProfileData:
    content = json_of(path, may_be_open=True)
    events = content["traceEvents"] if isinstance(content, dict) else content
    names = {
        (each["name"], each.get("pid"), each.get("tid") if each["name"][0] == "t" else None): each
        for each in events
        if each.get("ph") == "M" and each.get("name") in ("process_name", "thread_name")
    }

    def thread_of(event: Event) -> int:
        pid, tid = event.get("pid"), event.get("tid")
        process, thread = (
            names[key]["args"]["name"] if key in names else own if isinstance(own, str) else ""
            for key, own in ((("process_name", pid, None), pid), (("thread_name", pid, tid), tid))
        )
        pid, tid = (each if isinstance(each, int) else NONE for each in (pid, tid))
        return importer.thread(pid, tid, thread, process)

    _add_profiles(importer, events, thread_of)
    of_threads = defaultdict(list)
    for event in events:
        if event.get("ph") in ("B", "E", "X"):
            of_threads[event.get("pid"), event.get("tid")].append(event)
    for timed in of_threads.values():
        _add_spans(importer, thread_of(timed[0]), list(_spans(timed)))
    return importer.finish()


def _add_profiles(
    importer: Importer, events: list[Event], thread_of: Callable[[Event], int]
) -> None:
    parts = defaultdict(list)
    for event in events:
        if event.get("name") in ("Profile", "ProfileChunk", "CpuProfile") and "data" in event.get(
            "args", ()
        ):
            parts[event.get("pid"), event.get("id", event.get("tid"))].append(event)
    for chunks in parts.values():
        # Chunks come from the sampler's thread; only the opening event names the sampled one.
        first = next((each for each in chunks if each["name"] != "ProfileChunk"), chunks[0])
        nodes, samples, steps, start = [], [], [], first["ts"]
        for data in (each["args"]["data"] for each in sorted(chunks, key=lambda each: each["ts"])):
            data = data | data.get("cpuProfile", {})
            nodes += data.get("nodes", [])
            samples += data.get("samples", [])
            steps += data.get("timeDeltas", [])
            start = data.get("startTime", start)
        if samples:
            times = list(accumulate(steps, initial=start))[1:]
            add_samples(importer, thread_of(first), stacks_of(importer, nodes), samples, times, 0)


def _spans(events: list[Event]) -> Iterator[_Span]:
    """What is still open at the end lasts until the thread's last event."""
    opened, last = list[_Span](), 0
    for event in sorted(events, key=lambda each: float(each["ts"])):
        time = amount(float(event["ts"]) * 1000)
        if event["ph"] == "E":
            if opened:
                opened.pop().end = time
        elif event["ph"] == "X" and "dur" in event:
            time, begin = time + amount(float(event["dur"]) * 1000), time
            yield _Span(begin, time, event)
        else:
            span = _Span(time, time, event)
            if event["ph"] == "B":
                opened.append(span)
            yield span
        last = max(last, time)
    for span in opened:
        span.end = last


def _add_spans(importer: Importer, thread: int, spans: list[_Span]) -> None:
    enclosing: list[_Span] = []
    for span in sorted(spans, key=lambda each: (each.begin, -each.end)):
        while enclosing and enclosing[-1].end <= span.begin:
            enclosing.pop()
        if enclosing:  # Rounding lets a span outlast the one around it.
            span.end = min(span.end, enclosing[-1].end)
            enclosing[-1].in_callees += span.end - span.begin
        frame = importer.frame(str(span.event.get("name", "")), span.event.get("cat"))
        span.stack = importer.node(enclosing[-1].stack if enclosing else NONE, frame)
        enclosing.append(span)
    for span in spans:
        whole = span.end - span.begin
        own = whole - span.in_callees
        importer.add_calls(
            span.stack,
            thread,
            timestamp=span.begin,
            end_time=span.end,
            calls=1,
            elapsed_time=own,
            min_inclusive_elapsed_time=whole,
            max_inclusive_elapsed_time=whole,
            min_exclusive_elapsed_time=own,
            max_exclusive_elapsed_time=own,
        )
