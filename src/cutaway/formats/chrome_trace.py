"""Chrome's trace events: samples become the cpu method, and durations the calls method."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from cutaway.formats.cpuprofile import Node, add_samples, stacks_of
from cutaway.formats.importer import Importer, amount
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

Event = dict[str, Any]
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0)?", re.ASCII)
_CHUNK = "ProfileChunk"
_PROFILE_EVENTS = ("Profile", _CHUNK, "CpuProfile")
_WITH_PLACE = re.compile(r"(?P<name>[^()]*)\((?P<url>.+):(?P<line>\d{1,9}):\d{1,9}\)")


@dataclass
class _Span:
    begin: int
    end: int
    event: Event
    stack: int = NONE
    in_callees: int = 0


def recognises(content: Any) -> bool:
    if isinstance(content, list):
        return any(isinstance(each, dict) and "ph" in each for each in content)
    return bool(content.keys() & {"traceEvents", "stackFrames"})


def _id(value: object) -> object:
    """Some writers put numbers in quotes, or give them a point."""
    number = _WHOLE_NUMBER.fullmatch(str(value))
    return int(number[1]) if number else value


def _key(value: object) -> str:
    return str(value).removesuffix(".0")


def read(content: Any, importer: Importer) -> ProfileData:
    trace = content if isinstance(content, dict) else {"traceEvents": content}
    events = trace.get("traceEvents", [])
    process_names, thread_names = {}, {}
    for each in events:
        if each.get("ph") == "M" and each.get("name") == "process_name":
            process_names[_id(each.get("pid"))] = each["args"]["name"]
        elif each.get("ph") == "M" and each.get("name") == "thread_name":
            thread_names[_id(each.get("pid")), _id(each.get("tid"))] = each["args"]["name"]
    process_of_thread = {tid: pid for pid, tid in thread_names}

    def thread_of(event: Event) -> int:
        tid = _id(event.get("tid"))
        pid = _id(event.get("pid", process_of_thread.get(tid)))
        return importer.thread(
            pid if isinstance(pid, int) else NONE,
            tid if isinstance(tid, int) else NONE,
            thread_names.get((pid, tid), tid if isinstance(tid, str) else ""),
            process_names.get(pid, pid if isinstance(pid, str) else ""),
        )

    if trace.get("stackFrames"):
        samples = [each for each in events if each.get("ph") == "P" and "sf" in each]
        _add_samples(importer, trace["stackFrames"], trace.get("samples") or samples, thread_of)
    _add_profiles(importer, events, thread_of)
    of_threads = defaultdict(list)
    for event in events:
        if event.get("ph") in ("B", "E", "X"):
            of_threads[event.get("pid"), event.get("tid")].append(event)
    for timed in of_threads.values():
        _add_spans(importer, thread_of(timed[0]), list(_spans(timed)))
    return importer.finish()


def _add_samples(
    importer: Importer,
    frames: dict[str, Event],
    samples: list[Event],
    thread_of: Callable[[Event], int],
) -> None:
    """The trace's own `samples` and `stackFrames`, as Hermes and others write them."""
    stacks = stacks_of(importer, [_as_node(key, frame) for key, frame in frames.items()])
    of_threads = defaultdict(list)
    for sample in samples:
        of_threads[sample.get("pid"), sample.get("tid")].append(sample)
    for own in of_threads.values():
        leaves, times = [_key(each["sf"]) for each in own], [float(each["ts"]) for each in own]
        add_samples(importer, thread_of(own[0]), stacks, leaves, times, 0)


def _as_node(key: str, frame: Event) -> Node:
    node = {"id": _key(key), "functionName": frame.get("name"), "module": frame.get("category")}
    if place := _WITH_PLACE.fullmatch(frame.get("name") or ""):
        node |= {
            "functionName": place["name"],
            "url": place["url"].partition("?")[0],
            "lineNumber": int(place["line"]),
        }
    return node | ({} if frame.get("parent") is None else {"parent": _key(frame["parent"])})


def _profiles(events: list[Event]) -> Iterator[list[Event]]:
    """The events of each of V8's profiles, in order. An id may be used again by a later one."""
    parts = defaultdict(list)
    for event in events:
        if event.get("name") in _PROFILE_EVENTS and (event.get("args") or {}).get("data"):
            parts[event.get("pid"), event.get("id", event.get("tid"))].append(event)
    for same_id in parts.values():
        profile: list[Event] = []
        for event in sorted(same_id, key=lambda each: (float(each["ts"]), each["name"] == _CHUNK)):
            if profile and event["name"] != _CHUNK:
                yield profile
                profile = []
            profile.append(event)
        yield profile


def _add_profiles(
    importer: Importer, events: list[Event], thread_of: Callable[[Event], int]
) -> None:
    left_over = 0
    for chunks in _profiles(events):
        # Chunks come from the sampler's thread; only the opening event names the sampled one.
        first = chunks[0]
        nodes, samples, steps, start = [], [], [], float(first["ts"])
        for data in (each["args"]["data"] for each in chunks):
            data = data | data.get("cpuProfile", {})
            nodes += data.get("nodes", [])
            samples += data.get("samples", [])
            steps += data.get("timeDeltas", [])
            start = data.get("startTime", start)
        if first["name"] == _CHUNK and not _has_root(nodes):
            left_over += len(samples)
        elif samples:
            times = list(accumulate(steps, initial=start))[1:]
            add_samples(importer, thread_of(first), stacks_of(importer, nodes), samples, times, 0)
    if left_over:
        importer.warn(
            f"Samples of a profile that began before the trace are left out: {left_over:,}."
        )


def _has_root(nodes: list[Node]) -> bool:
    return any("parent" not in node for node in nodes)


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
