"""The objects whose `with` blocks a frame is in.

An entered block keeps its object's `__exit__` on the frame's stack of values. Only the part of that
stack which the innermost exception handler would keep is sure to be alive, and so only that counts.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cutaway.dump.objects import WORD, LiveFrame, Objects
from cutaway.dump.variables import variable_names
from cutaway.spool.decoding import offset_of

_EXITS = ("__exit__", "__aexit__")
_RELEASES = {"release", "release_lock", "_release_save"}
_LARGEST_TABLE, _DEEPEST_VALUES = 1 << 20, 1 << 10
_CODE_UNIT = 2
# From 3.11, a code object's names and its exception table lie just before its flags.
_NAMES_BEFORE_FLAGS, _TABLE_BEFORE_FLAGS = 2 * WORD, WORD
# 3.10 has a stack of blocks in the frame, and their count, on either side of its state.
_NAMES_IN_310, _BLOCK_COUNT_BEFORE_STATE, _BLOCKS_AFTER_STATE = 64, 4, 4
_BLOCK_BYTES, _DEPTH_IN_BLOCK = 12, 8
_FUNCTION_NAME_WORD, _DESCRIPTOR_NAME_WORD = 2, 1


class _Place(NamedTuple):
    values_at: int
    live_depth: int


class WithBlocks:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._places: dict[int, _Place] = {}

    def entered_by(self, frame: LiveFrame) -> Iterator[int]:
        objects, values = self._objects, self._live_values(frame)
        for value, following in zip(values, [*values[1:], 0], strict=False):
            match objects.built_in_type(value):
                case "builtin_function_or_method" | "builtin_method":
                    name = objects.c_string(objects.number(objects.body(value, 0)))
                    owner = objects.body(value, 1)
                case "method":
                    name, owner = self._name_of(objects.body(value, 0)), objects.body(value, 1)
                case "function" | "method_descriptor" if objects.minor >= 14:
                    name, owner = self._name_of(value), following
                case _:
                    continue
            if name in _EXITS:
                yield owner

    def may_release(self, frame: LiveFrame) -> bool:
        """Whether its code calls any `release` by itself, which could undo a `with`."""
        objects, code = self._objects, self._objects.code_of(frame)
        before_flags = objects.layout("code_flags") - _NAMES_BEFORE_FLAGS
        names = objects.number(code + (_NAMES_IN_310 if objects.minor == 10 else before_flags))
        return not _RELEASES.isdisjoint(objects.texts(names))

    def _name_of(self, function: int) -> str:
        is_python = self._objects.built_in_type(function) == "function"
        word = _FUNCTION_NAME_WORD if is_python else _DESCRIPTOR_NAME_WORD
        return self._objects.text(self._objects.body(function, word)) or ""

    def _live_values(self, frame: LiveFrame) -> list[int]:
        objects = self._objects
        if objects.minor == 10:
            state = frame.address + objects.layout("frame_state")
            count = objects.number(state - _BLOCK_COUNT_BEFORE_STATE, 4)
            innermost = state + _BLOCKS_AFTER_STATE + (count - 1) * _BLOCK_BYTES
            depth = objects.number(innermost + _DEPTH_IN_BLOCK, 4) if count else 0
            start = objects.member(frame.address, "frame_stack")
        else:
            if frame.place not in self._places:
                self._places[frame.place] = self._describe(frame)
            values_at, depth = self._places[frame.place]
            start = frame.address + values_at
        return objects.references(start, min(depth, _DEEPEST_VALUES)) if depth else []

    def _describe(self, frame: LiveFrame) -> _Place:
        objects, code = self._objects, self._objects.code_of(frame)
        table = objects.number(code + objects.layout("code_flags") - _TABLE_BEFORE_FLAGS)
        depth = handler_depth(objects.bytes_of(table, _LARGEST_TABLE), offset_of(frame.place))
        variable_count = len(variable_names(objects, code)) if depth else 0
        return _Place(objects.layout("frame_locals") + variable_count * WORD, depth)


def handler_depth(table: bytes, offset: int) -> int:
    """How many values the handler of an instruction keeps, by a code object's exception table."""
    numbers = _varints(table)
    for start, length, _, depth_and_flag in zip(*[numbers] * 4, strict=False):
        if start <= offset // _CODE_UNIT < start + length:
            return int(depth_and_flag >> 1)
    return 0


def _varints(table: bytes) -> Iterator[int]:
    digit_bits, goes_on, number = 6, 64, 0
    for byte in table:
        number = number << digit_bits | byte % goes_on
        if not byte & goes_on:
            yield number
            number = 0
