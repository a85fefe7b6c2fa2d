"""The agent's totals for each allocating stack, as the tables of memory."""

from dataclasses import replace

import numpy as np

from cutaway.ingest.footprints import read_footprints
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.model.profile import Allocations, Profile, Types
from cutaway.model.table import NONE, Array, max_by
from cutaway.model.text import decode

_FIRST_ALLOCATOR = 1 << 28
_ALLOCATORS = "malloc calloc realloc memalign new mmap PyMem_Malloc PyObject_Malloc"
_BY_NEW = _FIRST_ALLOCATOR + _ALLOCATORS.split().index("new")


def with_allocations(
    profile: Profile, spool: Spool, tasks: Tasks, stacks: NamedStacks, origin: int
) -> Profile:
    blocks = spool.bulk[Record.HEAP_TOTALS]
    thread = index_of(tasks.thread_ids, blocks["thread"])
    is_whole = (thread != NONE) & (blocks["last"] != 0)
    blocks, thread = blocks[is_whole], thread[is_whole]
    process = tasks.threads.process[thread]
    peak = max_by(process, blocks["peak"], len(tasks.processes))
    # Totals that have not changed since their process's peak still stand as they did then.
    has_changed = blocks["peak"] == peak[process]
    balance = blocks["bytes"] - blocks["freed_bytes"]
    stack, is_new = _without_operator_new(profile, stacks.find(blocks["stack"]))
    types, type_of_block = _read_types(spool, np.where(is_new, _BY_NEW, blocks["type"]))
    allocations = Allocations.of(
        timestamp=spool.clock_at(blocks["first"]) - origin,
        end_time=spool.clock_at(np.maximum(blocks["first"], blocks["last"])) - origin,
        thread=thread,
        stack=stack,
        type=type_of_block,
        allocations=blocks["allocations"],
        bytes=blocks["bytes"],
        live_bytes_at_peak=np.where(has_changed, blocks["bytes_at_peak"], balance),
        live_bytes_at_end=balance,
        live_allocations_at_end=blocks["allocations"] - blocks["freed_allocations"],
        untouched_bytes_at_peak=np.where(has_changed, blocks["untouched_at_peak"], 0),
        untouched_bytes_at_end=blocks["untouched_at_end"],
        lifetime_sum=np.rint(blocks["lifetimes"] * spool.tick),
        max_lifetime=np.where(
            blocks["freed_bytes"] | blocks["freed_allocations"],
            blocks["longest_lifetime"] * spool.tick,
            NONE,
        ),
    )
    # A first object of a new type leaves an empty row under its allocator's name.
    allocations = allocations.take(
        (
            allocations.allocations
            | allocations.bytes
            | allocations.live_bytes_at_peak
            | allocations.live_allocations_at_end
            | balance
            | blocks["untouched_at_peak"]
            | blocks["untouched_at_end"]
        )
        != 0
    )
    allocations = allocations.take(np.argsort(allocations.timestamp, kind="stable"))
    peak_time = np.where(peak > 0, spool.clock_at(peak) - origin, NONE)
    footprints = read_footprints(spool, tasks, allocations, peak_time, origin)
    return replace(profile, types=types, allocations=allocations, footprints=footprints)


def _without_operator_new(profile: Profile, stack: Array) -> tuple[Array, Array]:
    """The usual one is seen as its call of malloc. Also gives whether each stack ended in it."""
    is_new = np.array([name.startswith("operator new") for name in profile.functions.name], bool)
    is_new = is_new[profile.frames.function[profile.stacks.frame]] & (profile.stacks.parent != NONE)
    return profile.tree.nearest(~is_new)[stack], is_new[stack]


def _read_types(spool: Spool, ids: Array) -> tuple[Types, Array]:
    name_of = dict(enumerate(_ALLOCATORS.split(), _FIRST_ALLOCATOR))
    name_of |= {fact.id: decode(fact.fields[0]) for fact in spool.facts[Record.TYPE]}
    used, position = np.unique(ids, return_inverse=True)
    names = np.array([name_of.get(each, "[unknown]") for each in used.tolist()], object)
    names, row = np.unique(names, return_inverse=True)
    return Types.of(name=names), row[position]
