"""The buffers, one for each processor, into which the kernel writes samples."""

import mmap
import os
import resource
from contextlib import ExitStack
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.recorder import capabilities
from cutaway.recorder.perf import Flag, open_event
from cutaway.recorder.perf_events import NOTHING
from cutaway.recorder.processors import processor_times

LOCKING_REMEDY = "raise `ulimit -l` or kernel.perf_event_mlock_kb, or end another recording"
FULL_STACK_BYTES = 48 << 10
_ALL_RINGS, _LARGEST_RING, _SMALLEST_RING = 256 << 20, 32 << 20, max(16 << 10, mmap.PAGESIZE)
_FEWEST_SAMPLES, _RING_FOR_FEW_SAMPLES = 8, 1 << 20


class Ring(NamedTuple):
    cpu: int
    descriptor: int
    memory: mmap.mmap
    """A page of counters, and then `size` bytes."""
    size: int

    @property
    def stack_bytes(self) -> int:
        """How much stack a sample may hold, for several to fit."""
        return min(FULL_STACK_BYTES, self.size // _FEWEST_SAMPLES)


def map_rings(cleanup: ExitStack, is_sparse: bool = False) -> list[Ring]:
    """All of one size. Only trying tells how much the user's other recordings have left."""
    cpus = [int(cpu) for cpu in processor_times()]
    size = first_size(len(cpus), _own_limit(), capabilities.perf_allowance())
    size = min(size, _RING_FOR_FEW_SAMPLES) if is_sparse else size
    while size >= _SMALLEST_RING:
        with ExitStack() as attempt:
            descriptors = {cpu: _open_owner(cpu, attempt) for cpu in cpus}
            try:
                rings = [
                    Ring(cpu, owner, attempt.enter_context(_map(owner, size)), size)
                    for cpu, owner in descriptors.items()
                ]
            except OSError:
                size //= 2
                continue
            cleanup.push(attempt.pop_all())
            return rings
    raise CutawayError(f"no memory can be locked for perf events; {LOCKING_REMEDY}")


def first_size(cpu_count: int, own_limit: int, allowance: int) -> int:
    """The kernel charges rings to an allowance for each processor, which all of a user's
    processes share, and the rest to the process's own limit. Where that limit would not do for
    the next recorder, half of the allowance is left to it."""
    own_share = min(own_limit, _ALL_RINGS) // cpu_count
    is_enough_alone = own_share >= 2 * _SMALLEST_RING + mmap.PAGESIZE
    room = own_share + (allowance if is_enough_alone else allowance // 2)
    size = _LARGEST_RING
    while size > max(room, _SMALLEST_RING):
        size //= 2
    return size


def _own_limit() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    is_free = limit == resource.RLIM_INFINITY or capabilities.has(capabilities.CAP_IPC_LOCK)
    return _ALL_RINGS if is_free else limit


def _open_owner(cpu: int, cleanup: ExitStack) -> int:
    """An event of the recorder's own, which outlives every thread that is sampled."""
    descriptor = open_event(NOTHING, Flag.USER_ONLY | Flag.DISABLED, cpu=cpu)
    cleanup.callback(os.close, descriptor)
    return descriptor


def _map(descriptor: int, size: int) -> mmap.mmap:
    return mmap.mmap(descriptor, mmap.PAGESIZE + size)
