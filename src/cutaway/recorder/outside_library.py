"""The functions of native/outside/outside.h."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_bool, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from cutaway.recorder.agent import library_path
from cutaway.spool.records import CounterTimes
from cutaway.spool.sampling import Request

Signatures = Mapping[str, tuple[Any, tuple[Any, ...]]]
"""The types of each function's result and arguments."""

_SIGNATURES: Signatures = {
    "begin": (c_bool, (c_char_p, POINTER(Request))),
    "add_ring": (None, (c_void_p, c_uint64, c_int, c_int)),
    "add_event_id": (None, (c_uint64, c_uint64, c_int, c_uint64)),
    "note_counter_times": (None, (POINTER(CounterTimes),)),
    "forget_watch": (None, (c_uint64,)),
    "admit_guests": (None, (POINTER(Request),)),
    "expect_guest": (None, (c_int, c_uint32)),
    "adopt_guest": (None, (c_int, c_uint32)),
    "follow_guest": (None, (c_int,)),
    "follow": (None, (c_int,)),
    "run": (None, ()),
    "end": (None, ()),
    "saw_only_waits": (c_bool, ()),
}


def load_outside(prefix: str, signatures: Signatures) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path("outside")))
    for name, (result, arguments) in signatures.items():
        function = getattr(loaded, prefix + name)
        function.restype, function.argtypes = result, arguments
    return loaded


@cache
def library() -> ctypes.CDLL:
    return load_outside("cutaway_", _SIGNATURES)
