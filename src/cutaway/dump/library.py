"""The functions of native/outside/dump*.h."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_long, c_uint64, c_void_p
from functools import cache

from cutaway.recorder.outside_library import Signatures, load_outside
from cutaway.spool.dumping import Items, Sequence, Stack, Stop, Text, Thread, Variable

Visitor = ctypes.CFUNCTYPE(None, c_uint64)
TaskVisitor = ctypes.CFUNCTYPE(None, c_void_p, c_uint64, c_uint64, c_uint64)
_OF_OBJECT = (c_void_p, c_uint64)
_SIGNATURES: Signatures = {
    "begin": (c_bool, (c_int,)),
    "end": (None, ()),
    "is_fragile": (c_bool, (c_long,)),
    "stop": (Stop, (c_int, POINTER(c_int), c_uint64)),
    "release": (c_bool, ()),
    "greenlet": (Stack, _OF_OBJECT),
    "find_greenlets": (c_bool, (*_OF_OBJECT, Visitor)),
    "list_tasks": (None, (c_void_p, TaskVisitor)),
    "open": (c_void_p, (c_int,)),
    "thread": (Thread, (c_void_p, c_int)),
    "blocked": (Stack, (c_int, c_uint64, c_uint64)),
    "coroutine": (Stack, _OF_OBJECT),
    "holds_gil": (c_bool, (c_int,)),
    "is_in_gil": (c_bool, _OF_OBJECT),
    "variable": (Variable, _OF_OBJECT),
    "layout": (c_uint64, (c_void_p, c_char_p)),
    "text": (Text, _OF_OBJECT),
    "sequence": (Sequence, _OF_OBJECT),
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
    return load_outside("cutaway_dump_", _SIGNATURES)
