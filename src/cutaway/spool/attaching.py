"""What passes between the recorder and a running process that it loads the agent into.

The recorder leaves a `LoadingOrder` on a thread's stack, and has that thread run the loader. The
loader starts a thread that binds a socket, and waits there for the token and three descriptors:
the agent, the spool, and one end of the *line*. On the line, the recorder sends `Terms`, and later
any byte to end the recording. The agent answers each with an `Answer`.
"""

import ctypes
from ctypes import c_char, c_uint8, c_uint32, c_uint64
from enum import IntEnum

ORDER_BYTES = 512
"""The room that the loader takes off the stack as it returns."""
TOKEN_BYTES = 16
LOADER_PATIENCE_SECONDS = 3


class LoadingOrder(ctypes.Structure):
    """The loader has no data of its own, so this has its strings too."""

    _fields_ = (
        # Where these are in the process. The first is the loader's own, for the new thread.
        ("routine", c_uint64),
        ("errno_location", c_uint64),
        ("pthread_create", c_uint64),
        ("pthread_detach", c_uint64),
        ("dlopen", c_uint64),
        ("dlsym", c_uint64),
        ("dlerror", c_uint64),
        ("token", c_uint64 * (TOKEN_BYTES // 8)),
        ("address", c_uint8 * 48),  # a sockaddr_un, all of which counts
        ("library", c_char * 64),  # its SONAME, in case it is loaded already
        ("entry", c_char * 32),
        ("path_length", c_uint32),
        ("path", c_char * 44),  # of the folder of descriptors
    )


class Terms(ctypes.Structure):
    _fields_ = (
        ("pid", c_uint32),  # as the recorder sees the process
        ("root", c_char * 60),  # how the recorder reaches its files, if not by their own paths
        ("hooks", c_char * 4032),  # Each name ends with a zero, and an empty one ends the list.
    )


class Answer(IntEnum):
    """One byte. A longer message is the dynamic loader's reason for failing."""

    RECORDING = 1
    DETACHED = 2
    BUSY = 3
    NO_SPOOL = 4
