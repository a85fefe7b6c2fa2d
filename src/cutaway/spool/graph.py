"""The graph of a process's live memory, which the agent writes as four arrays.

Each array starts with a row that stands for the root, or for nothing.
"""

import ctypes
from ctypes import c_int32, c_int64, c_uint32, c_uint64
from enum import IntEnum

MOST_GRAPH_SECONDS = 5
MOST_GRAPH_NODES = 6_000_000
MOST_GRAPH_EDGES = 6_000_000
SMALLEST_GRAPHED_CHILD = 8_000_000
"""Live bytes. The first interpreter of a recording is searched whatever its size."""


class GraphArray(IntEnum):
    NODES = 0
    EDGES = 1
    STEPS = 2
    NAMES = 3
    """UTF-8, with a zero byte after each."""


class GraphOutcome(IntEnum):
    WHOLE = 0
    OUT_OF_TIME = 1
    OUT_OF_ROOM = 2


class StepKind(IntEnum):
    OBJECT = 0
    SCOPE = 1
    """A module, a class that it defines, or a running frame. It is alive for its own sake."""
    NAMESPACE = 2
    """A dict of attributes."""
    PART = 3
    """A cell, or a closure's tuple of them."""
    NATIVE = 4
    """All the blocks that an object's native pointers lead to."""
    DEEP = 5
    """All that lies beyond the longest path."""
    OWNER = 6
    """Native code that holds what no Python object does."""
    REST = 7
    """What has no one holder, or none that is known."""


class Node(ctypes.Structure):
    """An object that has several references, or all those of one path and stack that have a single
    one from the same node."""

    _fields_ = (
        ("bytes", c_int64),
        ("stack", c_uint64),  # 0 if the recording did not see them allocated
        ("parent", c_uint32),  # through which it was first reached; an earlier node
        ("step", c_uint32),  # the last of its path
        ("count", c_uint32),  # of objects
        ("unexplained", c_int32),  # if positive, so many of its references were not found
    )


class Edge(ctypes.Structure):
    """A reference besides the one from a node's parent."""

    _fields_ = (("holder", c_uint32), ("held", c_uint32), ("label", c_uint32))


class Step(ctypes.Structure):
    _fields_ = (
        ("previous", c_uint32),  # an earlier step
        ("label", c_uint32),  # the name of a variable or an attribute
        ("name", c_uint32),  # of a type, or else of what a path starts from
        ("kind", c_uint32),
    )
