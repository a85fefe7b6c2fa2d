"""The agent's totals for each allocating stack, as the tables of memory."""

from dataclasses import replace

import numpy as np

from cutaway.ingest.arenas import arena_owners
from cutaway.ingest.footprints import read_footprints
from cutaway.ingest.handover import with_events
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import NONE, Array, max_by, sum_by
from cutaway.model.profile import ARENA_PREFIX, Allocations, Marker, Profile, Types
from cutaway.model.text import decode

_FIRST_ALLOCATOR = 1 << 28
_ALLOCATORS = [
    "malloc",
    "calloc",
    "realloc",
    "memalign",
    "new",
    "mmap",
    "PyMem_Malloc",
    "PyObject_Malloc",
]
_BY_NEW, _BY_MMAP = (_FIRST_ALLOCATOR + _ALLOCATORS.index(name) for name in ("new", "mmap"))
_BY_RESERVATION = _FIRST_ALLOCATOR + len(_ALLOCATORS)
_FIRST_ARENA = _BY_RESERVATION + 1
_SMALLEST_MEASURED = 1 << 20


def with_allocations(
    profile: Profile, spool: Spool, tasks: Tasks, stacks: NamedStacks, origin: int
) -> Profile:
    blocks = spool.bulk[Record.HEAP_TOTALS]
    thread = index_of(tasks.thread_ids, blocks["thread"])
    is_whole = (thread != NONE) & (blocks["last"] != 0)
    blocks, thread = blocks[is_whole], thread[is_whole]
    process = tasks.threads.process[thread]
    balance = blocks["bytes"] - blocks["freed_bytes"]
    peak, has_changed = _find_peaks(blocks, process, len(tasks.processes))
    swapped = spool.resident_readings["pid"][spool.resident_readings["has_swapped"] != 0]
    knows_untouched = ~np.isin(tasks.processes.pid, swapped)[process]
    untouched_at_end = blocks["untouched_at_end"] * knows_untouched
    untouched_at_peak = np.where(
        has_changed, blocks["untouched_at_peak"] * knows_untouched, untouched_at_end
    )
    stack, type_id = _stacks_and_types(profile, stacks, blocks)
    types, type_of_block = _read_types(profile, spool, type_id)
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
        untouched_bytes_at_peak=untouched_at_peak,
        untouched_bytes_at_end=untouched_at_end,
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
            | untouched_at_peak
            | untouched_at_end
        )
        != 0
    )
    allocations = allocations.take(np.argsort(allocations.timestamp, kind="stable"))
    peak_time = np.where(peak > 0, spool.clock_at(peak) - origin, NONE)
    footprints = read_footprints(spool, tasks, allocations, peak_time, origin)
    run = replace(profile.run, warnings=profile.run.warnings + _unseen(spool, tasks, allocations))
    profile = with_events(profile, allocations=allocations)
    return replace(profile, run=run, types=types, footprints=footprints)


def _find_peaks(blocks: Array, process: Array, count: int) -> tuple[Array, Array]:
    """The ticks at each process's peak, and whether each row has changed since. One that has not
    still stands as it did then."""
    peak = max_by(process, blocks["peak"], count)
    has_changed = blocks["peak"] == peak[process]
    since_peak = (blocks["bytes"] - blocks["freed_bytes"] - blocks["bytes_at_peak"]) * has_changed
    # Threads share their changes in steps, so the last few can top the peak unnoticed.
    ends_higher = sum_by(process, since_peak, count) > 0
    peak = np.where(ends_higher, max_by(process, blocks["last"], count), peak)
    return peak, has_changed & ~ends_higher[process]


def _stacks_and_types(profile: Profile, stacks: NamedStacks, blocks: Array) -> tuple[Array, Array]:
    stack, is_new = _without_operator_new(profile, stacks.find(blocks["stack"]))
    type_id = np.where(is_new, _BY_NEW, blocks["type"]).astype(np.int64)
    mappings = np.flatnonzero(np.isin(type_id, [_BY_MMAP, _BY_RESERVATION]))
    owner = arena_owners(profile, stack[mappings], type_id[mappings] == _BY_RESERVATION)
    type_id[mappings] = np.where(owner == NONE, _BY_MMAP, _FIRST_ARENA + owner)
    stack[mappings[owner != NONE]] = stacks.of_marker[Marker.ARENAS]
    return stack, type_id


def _unseen(spool: Spool, tasks: Tasks, allocations: Allocations) -> list[str]:
    """What this recording cannot tell of its memory."""
    ended = [fact.id for fact in spool.facts[Record.PROCESS_END]]
    ended += [fact.number(0) for fact in spool.facts[Record.EXEC]]
    is_unmeasured = ~np.isin(tasks.process_ids, ended)[tasks.threads.process[allocations.thread]]
    is_large = allocations.live_bytes_at_end >= _SMALLEST_MEASURED * np.maximum(
        allocations.live_allocations_at_end, 1
    )
    sentences = {
        "A process was killed or still runs, so its live bytes include any that were never "
        "touched; compare them with its resident bytes.": is_unmeasured & is_large,
        "A process had pages in swap. Its resident bytes leave them out, and its live bytes "
        "include any that were never touched.": spool.resident_readings["has_swapped"],
        "The kernel would not tell which pages a process shares, so its resident bytes may repeat "
        "another's.": spool.resident_readings["repeats_shared_pages"],
    }
    return [sentence for sentence, applies in sentences.items() if applies.any()]


def _without_operator_new(profile: Profile, stack: Array) -> tuple[Array, Array]:
    """The usual one is seen as its call of malloc. Also gives whether each stack ended in it."""
    is_new = np.array([name.startswith("operator new") for name in profile.functions.name], bool)
    is_new = is_new[profile.frames.function[profile.stacks.frame]] & (profile.stacks.parent != NONE)
    return profile.tree.nearest(~is_new)[stack], is_new[stack]


def _read_types(profile: Profile, spool: Spool, ids: Array) -> tuple[Types, Array]:
    name_of = dict(enumerate(_ALLOCATORS, _FIRST_ALLOCATOR))
    name_of |= enumerate((ARENA_PREFIX + name for name in profile.modules.name), _FIRST_ARENA)
    name_of |= {fact.id: decode(fact.fields[0]) for fact in spool.facts[Record.TYPE]}
    used, position = np.unique(ids, return_inverse=True)
    names = np.array([name_of.get(each, "[unknown]") for each in used.tolist()], object)
    names, row = np.unique(names, return_inverse=True)
    return Types.of(name=names), row[position]
