"""Turns the bytes of facts, and of frames, into their named parts."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from cutaway.model.columnar import Array
from cutaway.spool.facts import FACTS, FIRST_FACT_TYPE, FactRecord
from cutaway.spool.records import FRAME_ID_SHIFT, FRAME_KIND_SHIFT, ID_LIMIT, WHOLE_FUNCTION

Frame = TypeVar("Frame", int, Array)
_ENCODINGS = {0: "latin-1", 1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
"""By the width of a character. An object that is no string has none."""
_PACKED = struct.Struct("<BqI")
_FACT_RECORD = np.dtype(FactRecord)


class RawFact(NamedTuple):
    type: int
    timestamp: int
    data: bytes


def raw_facts(records: bytes, extent: bytes) -> list[RawFact]:
    """Those among an extent's records."""
    every = np.frombuffer(records, _FACT_RECORD)
    facts = every[np.flatnonzero(every["type"] >= FIRST_FACT_TYPE)]
    columns = (facts[name].tolist() for name in ("type", "timestamp", "data_offset", "data_size"))
    return [
        RawFact(kind, timestamp, extent[offset : offset + size])
        for kind, timestamp, offset, size in zip(*columns, strict=True)
    ]


def pack(facts: Iterable[RawFact]) -> bytes:
    return b"".join(
        _PACKED.pack(fact.type, fact.timestamp, len(fact.data)) + fact.data for fact in facts
    )


def unpack(content: bytes) -> Iterator[RawFact]:
    stream = io.BytesIO(content)
    while start := stream.read(_PACKED.size):
        kind, timestamp, size = _PACKED.unpack(start)
        yield RawFact(kind, timestamp, stream.read(size))


def decode_fact(fact: RawFact) -> Any:
    kind, stream = FACTS[fact.type], io.BytesIO(fact.data)
    return kind(fact.timestamp, *(read(stream) for read in _readers(fact.type)))


def _read_number(stream: io.BytesIO) -> int:
    return int.from_bytes(stream.read(8), "little")


def _read_bytes(stream: io.BytesIO) -> bytes:
    return stream.read(int.from_bytes(stream.read(4), "little"))


def _read_text(stream: io.BytesIO) -> str:
    encoding = _ENCODINGS[_read_number(stream)]
    return _read_bytes(stream).decode(encoding, "surrogatepass")


_Reader = Callable[[io.BytesIO], object]


def _reader_for(annotation: Any) -> _Reader:
    if get_origin(annotation) is not list:
        return {int: _read_number, bytes: _read_bytes, str: _read_text}[annotation]
    read_item = _reader_for(*get_args(annotation))

    def read_rest(stream: io.BytesIO) -> list[object]:
        items, end = [], len(stream.getvalue())
        while stream.tell() < end:
            items.append(read_item(stream))
        return items

    return read_rest


@cache
def _readers(fact_type: int) -> list[_Reader]:
    hints = get_type_hints(FACTS[fact_type])
    return [_reader_for(annotation) for name, annotation in hints.items() if name != "timestamp"]


def kind_of(frame: Frame) -> Frame:
    return frame >> FRAME_KIND_SHIFT


def owner_of(frame: Frame) -> Frame:
    """The id of its module or code."""
    return (frame >> FRAME_ID_SHIFT) % ID_LIMIT


def offset_of(frame: Frame) -> Frame:
    return frame % (WHOLE_FUNCTION + 1)
