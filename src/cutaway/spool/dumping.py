"""What the walkers give to a dump. These structs are theirs, so the compiler checks the fields."""

import ctypes
from ctypes import POINTER, c_bool, c_int, c_uint8, c_uint64
from enum import IntEnum


class PythonFrame(ctypes.Structure):
    _fields_ = (
        ("frame", c_uint64),
        ("address", c_uint64),
        ("anchor", c_uint64),
        ("anchor_in_greenlet", c_uint64),
        ("role", c_int),
    )


class Stack(ctypes.Structure):
    _fields_ = (
        ("id", c_uint64),
        ("python_count", c_uint64),
        ("python_frames", POINTER(PythonFrame)),
    )


class StopOutcome(IntEnum):
    MADE = 0
    NOT_RUNNING = 1
    REFUSED = 2
    TOO_SLOW = 3


class Stop(ctypes.Structure):
    _fields_ = (("outcome", c_int), ("waits_for_gil", c_bool), ("stack", Stack))


class Items(ctypes.Structure):
    _fields_ = (
        ("keys", c_uint64),
        ("values", c_uint64),
        ("key_stride", c_uint64),
        ("value_stride", c_uint64),
        ("count", c_uint64),
    )


class Thread(ctypes.Structure):
    _fields_ = (("inner_tid", c_uint64), ("handle", c_uint64))


class Variable(ctypes.Structure):
    _fields_ = (("module", c_uint64), ("address", c_uint64))


class Sequence(ctypes.Structure):
    _fields_ = (("items", c_uint64), ("count", c_uint64))


class Field(ctypes.Structure):
    _fields_ = (("bytes", c_uint64), ("size", c_uint64))


class Text(ctypes.Structure):
    _fields_ = (("characters", Field), ("width", c_uint8))
