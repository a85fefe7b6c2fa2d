"""Another process's memory and Python objects. Any address may be wild, and then gives nothing."""

import ctypes
import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cutaway.dump.library import library
from cutaway.model.text import decode
from cutaway.spool.dumping import Items, Stack

WORD = 8
_TAG_BITS = 3
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_LONGEST_TYPE_NAME = 120
_TYPE_IS_IMMUTABLE = 1 << 8


class LiveFrame(NamedTuple):
    address: int
    place: int
    """Its code and instruction, as in the spool."""
    is_of_lock: bool


def live_frames(stack: Stack) -> list[LiveFrame]:
    is_of_lock = library().cutaway_dump_is_of_lock
    return [
        LiveFrame(each.address, each.frame, is_of_lock(each.role))
        for each in stack.python_frames[: stack.python_count]
    ]


class Objects:
    def __init__(self, pid: int, memory: int) -> None:
        """`memory` is a descriptor of the process's."""
        self.pid, self._memory, self._c = pid, memory, library()
        self.process = self._c.cutaway_dump_open(pid)
        self.layout = cache(self._layout)
        self._name_of_type = cache(self._read_type_name)
        self.minor = self.layout("minor")

    def _layout(self, name: str) -> int:
        return int(self._c.cutaway_dump_layout(self.process, name.encode()))

    def read(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def number(self, address: int, size: int = WORD, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=signed)

    def references(self, address: int, count: int) -> list[int]:
        """From 3.14, those of a frame carry a tag."""
        content = self.read(address, max(count, 0) * WORD)
        words = memoryview(content[: len(content) // WORD * WORD]).cast("Q")
        return [word & ~_TAG_BITS for word in words]

    def member(self, address: int, name: str) -> int:
        return self.number(address + self.layout(name)) if address else 0

    def body(self, address: int, index: int) -> int:
        """The words that follow an object's header, from 0."""
        return self.number(address + self.layout("object_length") + index * WORD) if address else 0

    def code_of(self, frame: LiveFrame) -> int:
        return self.member(frame.address, "frame_code") & ~_TAG_BITS

    def c_string(self, address: int) -> str:
        return decode(self.read(address, _LONGEST_TYPE_NAME).partition(b"\0")[0])

    def _read_type_name(self, kind: int) -> tuple[str, bool]:
        is_built_in = bool(self.member(kind, "type_flags") & _TYPE_IS_IMMUTABLE)
        return self.c_string(self.member(kind, "type_name")), is_built_in

    def type_name(self, address: int) -> str:
        return self._name_of_type(self.member(address, "object_type"))[0]

    def built_in_type(self, address: int) -> str:
        """Nothing for a class of the program's, which may have any name and another layout."""
        name, is_built_in = self._name_of_type(self.member(address, "object_type"))
        return name if is_built_in else ""

    def text(self, address: int) -> str | None:
        found = self._c.cutaway_dump_text(self.process, address)
        if not found.characters.bytes:
            return None
        content = ctypes.string_at(found.characters.bytes, found.characters.size)
        return content.decode(_ENCODINGS[found.width], "replace")

    def bytes_of(self, address: int, most: int) -> bytes:
        size = min(self.member(address, "object_length"), most)
        return self.read(address + self.layout("bytes_data"), size)

    def integer(self, address: int) -> int | None:
        """None for another type, or for one too long to be worth reading."""
        digit_bits, digit_bytes, most_digits, sign_bits, negative = 30, 4, 16, 3, 2
        count = self.number(address + self.layout("object_length"), signed=True)
        is_negative, count = (
            (count < 0, abs(count))
            if self.minor < 12
            else (count & negative != 0, count >> sign_bits)
        )
        if self.built_in_type(address) not in ("int", "bool") or not 0 <= count <= most_digits:
            return None
        digits = address + self.layout("number_digits")
        value = sum(
            self.number(digits + place * digit_bytes, digit_bytes) << place * digit_bits
            for place in range(count)
        )
        return -value if is_negative else value

    def sequence(self, address: int, most: int = 1 << 16) -> list[int]:
        found = self._c.cutaway_dump_sequence(self.process, address)
        return self.references(found.items, min(found.count, most))

    def texts(self, address: int) -> list[str]:
        return [self.text(each) or "" for each in self.sequence(address)]

    def _column(self, start: int, stride: int, count: int) -> list[int]:
        step = stride // WORD or 1
        return self.references(start, (count - 1) * step + 1)[::step] if count else []

    def _pairs(self, items: Items) -> Iterator[tuple[int, int]]:
        keys = self._column(items.keys, items.key_stride, items.count)
        values = self._column(items.values, items.value_stride, items.count)
        return (pair for pair in zip(keys, values, strict=False) if all(pair))

    def dict_items(self, address: int) -> Iterator[tuple[int, int]]:
        return self._pairs(self._c.cutaway_dump_dict_items(self.process, address))

    def attributes(self, address: int) -> Iterator[tuple[int, int]]:
        return self._pairs(self._c.cutaway_dump_attributes(self.process, address))

    def set_items(self, address: int) -> Iterator[int]:
        items = self._c.cutaway_dump_set_items(self.process, address)
        keys = self._column(items.keys, items.key_stride, items.count)
        return (key for key in keys if key and self.type_name(key) != "<dummy key> type")

    def item(self, dictionary: int, key: str) -> int:
        return int(self._c.cutaway_dump_item(self.process, dictionary, key.encode()))

    def attribute(self, address: int, name: str) -> int:
        return int(self._c.cutaway_dump_attribute(self.process, address, name.encode()))

    def slot(self, address: int, name: str) -> int:
        """An attribute that the object's own class declares in `__slots__`."""
        definition_word, offset_in_definition = 3, 16
        kind = self.member(address, "object_type")
        descriptor = self.item(self.member(kind, "type_dict"), name)
        if self.built_in_type(descriptor) != "member_descriptor":
            return 0
        offset = self.number(self.body(descriptor, definition_word) + offset_in_definition)
        return self.number(address + offset)

    def module(self, name: str) -> int:
        return self.item(self.member(self.layout("main_interpreter"), "interpreter_modules"), name)

    def local(self, frame: LiveFrame, name: str) -> int:
        return int(self._c.cutaway_dump_local(self.process, frame.address, name.encode()))

    def thread_name(self, outermost: LiveFrame) -> str | None:
        return self.text(self._c.cutaway_dump_thread_name(self.process, outermost.address))
