"""What a futex is part of, in glibc. It is read early, and judged once frames have names."""

import re
from collections.abc import Iterable

from cutaway.dump.objects import Objects
from cutaway.dump.sighting import Futex
from cutaway.spool.records import Primitive

_COMMAND, _IS_PRIVATE = 0x7F, 0x80
_WAIT, _WAIT_BITSET, _LOCKS_WITH_PRIORITY = 0, 9, (6, 13)
_HAS_WAITERS, _TID_BITS = 1 << 31, (1 << 30) - 1
_CONTENDED = 2
"""What a plain mutex holds while threads wait for it."""
_OWNER_IN_MUTEX, _WRITER_IN_RWLOCK = 8, 24
_PHASE_IN_RWLOCK, _WRITERS_IN_RWLOCK, _LARGEST_PHASE = 8, 12, 3
_THREAD_LIST_BEFORE_TID, _PREVIOUS_IN_LIST = 16, 8
_ROBUST_OFFSET_AFTER_TID, _ROBUST_OFFSET = 24, -32
"""Every thread tells the kernel how far a robust mutex's word is from its link."""
CONDITION_BYTES = 48
_FUNCTIONS = {
    Primitive.MUTEX: re.compile(r"pthread_mutex_(cond_|timed|clock)?lock|^mtx_(timed)?lock"),
    Primitive.RWLOCK: re.compile(r"pthread_rwlock_\w*lock"),
    Primitive.CONDITION: re.compile(r"pthread_cond_\w*wait"),
    Primitive.SEMAPHORE: re.compile(r"sem_\w*wait"),
}


def is_wait(futex: Futex) -> bool:
    return futex.operation & _COMMAND in (_WAIT, _WAIT_BITSET, *_LOCKS_WITH_PRIORITY)


def is_shared(futex: Futex) -> bool:
    return not futex.operation & _IS_PRIVATE


def joined_tid(objects: Objects, futex: Futex) -> int:
    """A join waits on the tid in a thread's descriptor, which its neighbours there give away."""
    link = futex.address - _THREAD_LIST_BEFORE_TID
    is_listed = objects.number(objects.number(link) + _PREVIOUS_IN_LIST) == link
    robust_offset = objects.number(futex.address + _ROBUST_OFFSET_AFTER_TID, 8, signed=True)
    return futex.expected if is_listed and robust_offset == _ROBUST_OFFSET else 0


def mutex_owner(objects: Objects, futex: Futex) -> int:
    owner = objects.number(futex.address + _OWNER_IN_MUTEX, 4, signed=True)
    word = objects.number(futex.address, 4)
    is_taken = word == futex.expected == _CONTENDED or word == _HAS_WAITERS | owner
    return owner if is_taken and 0 < owner <= _TID_BITS else 0


def rwlock_start(futex: Futex) -> int:
    if futex.address % 8:
        return futex.address - _WRITERS_IN_RWLOCK
    return futex.address - (_PHASE_IN_RWLOCK if futex.expected <= _LARGEST_PHASE else 0)


def rwlock_owner(objects: Objects, futex: Futex) -> int:
    """Readers leave no trace. musl waits in another way, and notes no writer either."""
    if futex.operation & _COMMAND != _WAIT_BITSET:
        return 0
    return objects.number(rwlock_start(futex) + _WRITER_IN_RWLOCK, 4)


def primitive_of(futex: Futex, innermost_functions: Iterable[str], owner: int) -> Primitive | None:
    """`owner` is what `mutex_owner` gave."""
    # Such a mutex has its owner twice, and a stripped glibc has no name for the function.
    if owner and futex.expected != _CONTENDED:
        return Primitive.MUTEX
    for name in innermost_functions:
        for primitive, pattern in _FUNCTIONS.items():
            if pattern.search(name):
                is_retaking = primitive == Primitive.CONDITION and (
                    futex.operation & _COMMAND == _WAIT and futex.expected == _CONTENDED
                )
                return Primitive.MUTEX if is_retaking else primitive
    return None
