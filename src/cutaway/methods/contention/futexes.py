"""What a futex is used for. The kernel's call is the same for a lock and for waiting for work.

The names on the stack decide. Without them, the values tell for Rust's standard library and for
OpenMP. What remains is a lock if it behaves as one, and otherwise stays a futex.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from cutaway.ingest.frame_names import Place
from cutaway.ingest.moments import Moments
from cutaway.methods.contention.sleeps import Sleeps
from cutaway.model.columnar import Array, distinct
from cutaway.model.profile import Kind
from cutaway.spool.records import FutexWord, Primitive

_LOCK, _EVENT, _UNKNOWN = Primitive.FUTEX_LOCK, Primitive.FUTEX_EVENT, Primitive.FUTEX
_CONDITION = Primitive.FUTEX_CONDITION
# The innermost function that fits one of these decides, and for that function the first pattern.
_BY_FUNCTION = [
    (re.compile(pattern), use)
    for pattern, use in (
        # Go's threads only wait for work. Its locks hold up goroutines, which are sampled apart.
        (r"^runtime\.futex(sleep)?$", _EVENT),
        (r"(?i)condvar|condition_variable|pthread_cond_|\bcnd_(timed)?wait", _CONDITION),
        (r"pthread_\w*join|\bthrd_join|JoinHandle|JoinInner", Primitive.FUTEX_JOIN),
        (r"(?i)barrier|\blatch\b|WaitGroup", _EVENT),
        (r"\b(mpsc|mpmc|crossbeam_channel|flume|rayon_core::sleep|tokio::\S*park)\b", _EVENT),
        (r"rayon_core::.*::wait_until_cold", _EVENT),
        (r"(counting|__atomic)_semaphore", Primitive.FUTEX_SEMAPHORE),
        (r"\bOnce\b|::once(_cell|_lock)?::|pthread_once|^call_once|__cxa_guard_acquire", _LOCK),
        (r"(?i)mutex|rw_?lock|lll_lock_wait|gomp_set_\w*lock|gomp_critical|gomp_ordered", _LOCK),
        (r"\b(_int_)?(malloc|free|calloc|realloc)\b|\barena_get", _LOCK),
    )
]
# Only for the functions right around the call: further out, a word in a name proves nothing.
_BY_WORD = [
    (re.compile(r"(?i)(?<![a-z])(cond|condition)(?![a-z])"), _CONDITION),
    (re.compile(r"(?<![A-Za-z])lock(?![a-z])|(?<=[a-z:])Lock(?![a-z])"), _LOCK),
]
_PARKS = re.compile(r"\bthread::(\w+::)?(park|scope)|thread_parke?(r|ing)::|::Parker::")
_PYTHON_IDLES = re.compile(r"queue|Queue|(Event|Condition)\.wait|Thread\.(join|_wait)|_worker$")
_OWN_FUNCTIONS_ASKED = 3
_STANDARD = re.compile(
    r"<?&?(std|core|alloc|__gnu_cxx|parking_lot\w*|lock_api|once_cell|crossbeam\w*|tokio|rayon\w*"
    r"|flume)::"
)

# linux/futex.h
_COMMAND_BITS, _LOCK_PI, _WAIT_BITSET_PRIVATE = 0x7F, 6, 9 | 128
_CONTENDED, _MINUS_ONE = 2, 2**32 - 1
# Rust's RwLock counts its readers below these two flags, and has all those bits set for a writer.
_READERS_WAIT, _WRITERS_WAIT = 1 << 30, 1 << 31
_WRITE_LOCKED, _MOST_READERS = _READERS_WAIT - 1, 4096
# Versions of Rust's Once have slept on each of these.
_ONCE_VALUES = [3, 5, 6]


class Caller(NamedTuple):
    """What the stack of a sleep on a futex tells."""

    use: Primitive
    is_rust: bool = False
    is_openmp: bool = False
    sleeps_on_own_word: bool = False
    """The futex belongs to the thread or to a pool, and so does not tell locks apart."""


def use_by_names(places: Iterable[Place]) -> Primitive:
    own_functions, is_parked = 0, False
    for place in places:
        name = place.function["name"]
        if place.function["kind"] == Kind.PYTHON:
            return _EVENT if _PYTHON_IDLES.search(name) else _UNKNOWN
        is_standard = bool(_STANDARD.match(name)) or place.module.startswith("libc.")
        # What a template was made for says nothing of what it does.
        outline = name if name.startswith("<") else name.partition("<")[0]
        for pattern, use in _BY_FUNCTION + ([] if is_standard else _BY_WORD):
            if pattern.search(outline):
                return use
        is_parked |= bool(_PARKS.search(name))
        own_functions += not is_standard
        if own_functions >= (1 if is_parked else _OWN_FUNCTIONS_ASKED):
            break
    return _EVENT if is_parked else _UNKNOWN


class Namer(Protocol):
    def caller_of_futex(self, stack: int, is_rusts_call: bool, /) -> Caller: ...

    def site_key(self, primitive: int, stack: int) -> int: ...


def settle_uses(sleeps: Sleeps, namer: Namer) -> Array:
    """Gives each sleep on a futex the primitive that it is sure to serve. Returns for every sleep
    what tells its resource from others, beside its key."""
    rows = np.flatnonzero(sleeps.primitive == Primitive.FUTEX)
    identity = sleeps.key.copy()
    if not len(rows):
        return identity
    futexes = sleeps.take(rows)
    is_rusts_call = futexes.operation == _WAIT_BITSET_PRIVATE
    first, which = distinct(futexes.stack, is_rusts_call)
    stacks = futexes.stack[first].tolist()
    callers = list(map(namer.caller_of_futex, stacks, is_rusts_call[first].tolist()))
    use, is_rust, is_openmp, is_own_word = (
        np.array(column)[which] for column in zip(*callers, strict=True)
    )
    by_value = np.select(
        [futexes.operation & _COMMAND_BITS == _LOCK_PI, is_openmp, is_rust],
        [_LOCK, np.where(futexes.expected == _MINUS_ONE, _LOCK, _EVENT), _use_in_rust(futexes)],
        _UNKNOWN,
    )
    use = np.where(use == _UNKNOWN, by_value, use)
    sleeps.primitive[rows] = use
    key = futexes.key
    if is_own_word.any():
        sites = [
            namer.site_key(int(use[row]), stack) for row, stack in zip(first, stacks, strict=True)
        ]
        # Sampled waits are estimates, so a site has one row for those and one for the timed.
        key = np.where(is_own_word, np.array(sites)[which] ^ futexes.is_sampled, key)
    # An address is used again without a word, and must not join a lock to a condition.
    identity[rows] = key + use
    return identity


def _use_in_rust(sleeps: Sleeps) -> Array:
    expected, is_higher = sleeps.expected, sleeps.word == FutexWord.HIGHER
    use = np.select(
        [
            # A thread parks on this, but it is also an RwLock for which both sides wait.
            expected == _MINUS_ONE,
            _is_busy_rwlock(expected, _READERS_WAIT),
            _is_busy_rwlock(sleeps.word_before, _WRITERS_WAIT),
            (expected == _CONTENDED) & (sleeps.word == FutexWord.NO_HIGHER),
            (expected == _CONTENDED) & ~is_higher,
            np.isin(expected, _ONCE_VALUES) & (sleeps.word == FutexWord.NO_HIGHER),
            np.isin(expected, _ONCE_VALUES[:1]),
        ],
        [_UNKNOWN, _LOCK, _LOCK, _LOCK, _UNKNOWN, _LOCK, _UNKNOWN],
        _CONDITION,  # Its word counts the notifications.
    )
    # Other sleeps on the same word may settle it.
    is_open, is_minus_one = use == _UNKNOWN, expected == _MINUS_ONE
    rwlocks = sleeps.key[_is_busy_rwlock(expected, _READERS_WAIT) & ~is_minus_one]
    conditions = sleeps.key[use == _CONDITION]
    use[is_open & is_minus_one & np.isin(sleeps.key, rwlocks)] = _LOCK
    use[is_open & (expected == _ONCE_VALUES[0]) & np.isin(sleeps.key, conditions)] = _CONDITION
    return use


def _is_busy_rwlock(state: Array, flag: int) -> Array:
    holders = state & _WRITE_LOCKED
    result: Array = (state & flag != 0) & ((holders == _WRITE_LOCKED) | (holders < _MOST_READERS))
    return result


def behaves_as_lock(sleeps: Sleeps, releases: Moments) -> Array:
    """Whether each sleep on a futex ended as one on a lock does: its word fell back, and the
    sleeper then woke the futex in turn. No wake is seen of a sampled wait, so there the word must
    be that of the usual mutex."""
    is_like = (sleeps.primitive == Primitive.FUTEX) & (sleeps.word == FutexWord.NO_HIGHER)
    is_like &= sleeps.expected != 0  # To sleep on 0 is to wait for something to come.
    rows = np.flatnonzero(is_like & ~sleeps.is_sampled)
    is_like &= sleeps.is_sampled & (sleeps.expected == _CONTENDED)
    if len(rows):
        pair = distinct(
            np.append(sleeps.channel[rows], releases.channel),
            np.append(sleeps.thread[rows], releases.thread),
        )[1]
        is_like[rows] = np.isin(pair[: len(rows)], pair[len(rows) :])
    result: Array = is_like
    return result
