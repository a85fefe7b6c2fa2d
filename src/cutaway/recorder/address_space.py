"""Getting by under a limit on memory that was meant for the program."""

import ctypes
import resource

_M_ARENA_MAX = -8


def be_sparing() -> None:
    """glibc reserves 64 MiB for a thread's own heap wherever that fits, which may leave no room
    for the next thread's stack."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def lift_soft_limits() -> None:
    """Not before the program has started, which is to inherit them."""
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
