"""pprof's protobuf, as Go, gperftools' converter and many continuous profilers write it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from cutaway.formats.importer import NANOSECONDS_IN, UNKNOWN, Importer, MalformedError, amount
from cutaway.formats.pprof_pruning import Pruner
from cutaway.formats.text import content_of
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData
from cutaway.model.text import decode
from cutaway.model.units import Unit
from cutaway.symbols.demangling import demangle

MOST_INLINED = 256
_NUMBER_TAGS = {field << 3 for field in (7, 8, 9, 10, 12, 13, 14, 15)}
_LENGTH_TAGS = {field << 3 | 2 for field in (1, 2, 3, 4, 5, 6, 11, 13)}
_PERFETTO_PACKET = 1 << 3 | 2
_UNITS = {"bytes": Unit.BYTES, "nanoseconds": Unit.NANOSECONDS}
_CLOCKS = ("cpu", "wall", "time", "cpu-time", "wall-time")


def _first_tags(start: bytes) -> list[int]:
    position, tags = 0, list[int]()
    while position < len(start) and len(tags) < 16:
        tags.append(start[position])
        value = 0
        for length, byte in enumerate(start[position + 1 : position + 11]):
            value |= (byte & 127) << 7 * length
            position += 1
            if byte < 128:
                break
        position += 1 + value * (tags[-1] in _LENGTH_TAGS)
    return tags


def recognises(start: bytes) -> bool:
    """The format has no mark, so its outermost fields are walked."""
    tags = _first_tags(start)
    is_binary = b"\0" in start or b"\x08" in start
    return is_binary and len(tags) > 1 and set(tags) <= _NUMBER_TAGS | _LENGTH_TAGS


def _why_unreadable(content: bytes) -> str:
    tags = _first_tags(content)
    if len(tags) > 2 and set(tags) == {_PERFETTO_PACKET}:
        return "it looks like a Perfetto trace; convert that with `traceconv json`"
    return "it is cut short or damaged"


def read(path: Path, importer: Importer) -> ProfileData:
    from google.protobuf.message import DecodeError

    from cutaway.formats.pprof_schema import ProfileMessage

    content = content_of(path)
    try:
        message = ProfileMessage.FromString(content)
    except DecodeError as error:
        raise MalformedError(_why_unreadable(content)) from error
    if not message.string_table:
        raise MalformedError(_why_unreadable(content))
    texts = dict(enumerate(map(decode, message.string_table)))
    samples, time, scale, events = _value_columns(message, texts, importer)
    pruner = Pruner(message, texts) if texts.get(message.drop_frames) else None
    node_at = _nodes(message, texts, importer, pruner)
    for sample in message.sample:
        stack, values = NONE, list(map(amount, sample.value))
        locations = reversed(sample.location_id)
        for location in pruner.kept(locations) if pruner else locations:
            stack = node_at(stack, location)
        stack = importer.stack([]) if stack == NONE else stack
        thread, labels = _owner(sample, texts, importer)
        count, spent = (NONE if at is None else values[at] for at in (samples, time))
        # The first event's row carries what is common to all.
        for column, event in events or [(NONE, NONE)]:
            importer.add(
                stack,
                thread,
                count,
                NONE if time is None else spent * scale,
                event=event,
                events=NONE if event == NONE else values[column],
                labels=labels,
            )
            count, spent = min(count, 0), 0
    return importer.finish()


def _value_columns(
    message: Any, texts: dict[int, str], importer: Importer
) -> tuple[int | None, int | None, int, list[tuple[int, int]]]:
    """The columns of samples and of time, the time's unit, and each other column's event."""
    types = [(texts[each.type], texts[each.unit]) for each in message.sample_type]
    if not types:
        raise MalformedError("it is cut short, or has no sample types")
    samples = next((at for at, (name, _) in enumerate(types) if name == "samples"), None)
    time = next(
        (at for at, (name, unit) in enumerate(types) if name in _CLOCKS and unit in NANOSECONDS_IN),
        None,
    )
    names = [name for name, _ in types]
    usual = texts[message.default_sample_type]
    leading = names.index(usual) if usual in names else len(names) - 1
    others = sorted(set(range(len(types))) - {samples, time}, key=lambda at: (at != leading, at))
    events = [
        (at, importer.event(names[at], key=at, unit=_UNITS.get(types[at][1], Unit.COUNT)))
        for at in others
    ]
    return samples, time, 1 if time is None else NANOSECONDS_IN[types[time][1]], events


def _nodes(
    message: Any, texts: dict[int, str], importer: Importer, pruner: Pruner | None
) -> Callable[[int, int], int]:
    locations = {each.id: each for each in message.location}
    functions = {each.id: each for each in message.function}
    modules = {each.id: texts[each.filename] for each in message.mapping}

    @cache
    def frames_at(location_id: int) -> list[int]:
        location = locations[location_id]
        module, address = modules.get(location.mapping_id), location.address or NONE
        if len(location.line) > MOST_INLINED:
            raise MalformedError(f"an address may have {MOST_INLINED} inlined frames at most")
        lines = location.line[::-1]
        if pruner:
            lines = lines[: pruner.kept_lines.get(location_id) or None]
        return [
            importer.frame(
                demangle(texts[function.name] or texts[function.system_name]),
                module,
                texts[function.filename],
                line.line,
                function.start_line,
                address,
            )
            for line in lines
            for function in [functions[line.function_id]]
        ] or [importer.frame(UNKNOWN, module, address=address)]

    @cache
    def node_at(parent: int, location_id: int) -> int:
        for frame in frames_at(location_id):
            parent = importer.node(parent, frame)
        return parent

    return node_at


def _owner(sample: Any, texts: dict[int, str], importer: Importer) -> tuple[int, int]:
    """The thread that some labels name, and the set of the others."""
    names = {texts[each.key]: texts[each.str] for each in sample.label if each.str}
    numbers = {texts[each.key]: each.num for each in sample.label if not each.str}
    pid, tid = numbers.pop("pid", 0), numbers.pop("tid", 0) or numbers.pop("thread id", 0)
    thread = importer.thread(
        pid if pid > 0 else NONE,
        tid if tid > 0 else NONE,
        names.pop("thread", "") or names.pop("thread name", ""),
        names.pop("process", ""),
    )
    return thread, importer.labels.add({key: str(each) for key, each in numbers.items()} | names)
