"""The functions of native/outside/dump*.h."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_long, c_uint8, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any

from cutaway.recorder.agent import library_path


def _words(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names]


class PythonFrame(ctypes.Structure):
    _fields_ = (*_words("frame", "address", "anchor", "anchor_in_greenlet"), ("role", c_int))


class Stack(ctypes.Structure):
    _fields_ = (*_words("id", "python_count"), ("python_frames", POINTER(PythonFrame)))


class StopOutcome(IntEnum):
    MADE = 0
    NOT_RUNNING = 1
    REFUSED = 2
    TOO_SLOW = 3


class _Stop(ctypes.Structure):
    _fields_ = (("outcome", c_int), ("waits_for_gil", c_bool), ("stack", Stack))


class Items(ctypes.Structure):
    _fields_ = _words("keys", "values", "key_stride", "value_stride", "count")


class _Thread(ctypes.Structure):
    _fields_ = _words("inner_tid", "handle")


class _Variable(ctypes.Structure):
    _fields_ = _words("module", "address")


class _Sequence(ctypes.Structure):
    _fields_ = _words("items", "count")


class _Text(ctypes.Structure):
    _fields_ = (*_words("bytes", "size"), ("width", c_uint8))


Visitor = ctypes.CFUNCTYPE(None, c_uint64)
_OF_OBJECT = (c_void_p, c_uint64)
_SIGNATURES: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "begin": (c_bool, (c_int,)),
    "end": (None, ()),
    "is_fragile": (c_bool, (c_long,)),
    "stop": (_Stop, (c_int, POINTER(c_int), c_uint64)),
    "release": (c_bool, ()),
    "greenlet": (Stack, _OF_OBJECT),
    "find_greenlets": (c_bool, (*_OF_OBJECT, Visitor)),
    "open": (c_void_p, (c_int,)),
    "thread": (_Thread, (c_void_p, c_int)),
    "blocked": (Stack, (c_int, c_uint64, c_uint64)),
    "coroutine": (Stack, _OF_OBJECT),
    "holds_gil": (c_bool, (c_int,)),
    "is_in_gil": (c_bool, _OF_OBJECT),
    "variable": (_Variable, _OF_OBJECT),
    "layout": (c_uint64, (c_void_p, c_char_p)),
    "text": (_Text, _OF_OBJECT),
    "sequence": (_Sequence, _OF_OBJECT),
    "dict_items": (Items, _OF_OBJECT),
    "set_items": (Items, _OF_OBJECT),
    "attributes": (Items, _OF_OBJECT),
    "item": (c_uint64, (*_OF_OBJECT, c_char_p)),
    "attribute": (c_uint64, (*_OF_OBJECT, c_char_p)),
    "local": (c_uint64, (*_OF_OBJECT, c_char_p)),
    "thread_name": (c_uint64, _OF_OBJECT),
    "is_of_lock": (c_bool, (c_int,)),
}


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path("outside")))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"cutaway_dump_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded
