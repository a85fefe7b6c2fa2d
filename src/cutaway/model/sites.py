"""The frame of a stack that a reader would point at."""

import re

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.profile import ProfileData, Role

_MODULES = re.compile(
    r"threading|queue|contextlib|multiprocessing\.synchronize|concurrent\.futures\._base"
    r"|asyncio\.locks|trio\._(sync|core\._(parking_lot|traps|ki))|gevent\.(lock|thread)"
    r"|anyio\._(backends\._asyncio|core\._synchronization)|(_gevent_c\w*|_greenlet)\..*"
    r"|(libc|libpthread|libstdc\+\+|lib[gi]?omp5?|_multiprocessing|_queue)[.-].*"
)
_TEMPLATES = re.compile(
    r"<?(std|core|alloc|parking_lot|parking_lot_core|lock_api|once_cell)::|__gthread|__gnu_cxx"
    r"|(runtime|(internal/)?sync)\.[\w(]"
)
# In a static program the C library and OpenMP pass for the user's code, and so does a wrapper of
# the futex call.
_LOCKING_IN_C = re.compile(r"_*(lll_|pthread_|GI_|gomp_|GOMP_|(sys_|do_)?futex(_|$|\()|syscall$)")
_RUST_TRAIT = re.compile(r"<.* as (std|core|alloc)::")
_ANONYMOUS = re.compile(r"<(?:lambda|genexpr|\w+comp)>|\{lambda|\{closure")


def is_machinery(name: str, module: str, role: str) -> bool:
    """Whether a function only carries out locking or allocation for its caller."""
    is_template = bool(_TEMPLATES.match(name) or _LOCKING_IN_C.match(name))
    is_template |= role != Role.USER and bool(_RUST_TRAIT.match(name))
    return is_template or role == Role.INTERPRETER or bool(_MODULES.fullmatch(module))


def machinery_of(profile: ProfileData) -> Array:
    functions = profile.functions
    modules = profile.modules.name[functions.module]
    return np.array(list(map(is_machinery, functions.name, modules, functions.role)), bool)


def site_frames(profile: ProfileData) -> Array:
    """For each stack: its innermost frame in the user's code, or else outside such machinery."""
    site, functions = profile.stacks.frame, profile.functions
    is_users = functions.role == Role.USER
    is_users[is_users] = [not _LOCKING_IN_C.match(name) for name in functions.name[is_users]]
    for is_better in (~machinery_of(profile), is_users):
        nearest = profile.tree.nearest(is_better[profile.frames.function][profile.stacks.frame])
        site = np.where(nearest == NONE, site, profile.stacks.frame[nearest])
    return site


def site_lines(profile: ProfileData) -> Array:
    """Like `site_frames`, with one frame to stand for all those of a line. A function stands for
    the lambdas and comprehensions with which it shares one."""
    frames, site = profile.frames, profile.remembered(site_frames)
    used = np.flatnonzero(np.bincount(site))
    names = profile.functions.name[frames.function[used]]
    nesting = [len(_ANONYMOUS.findall(name)) for name in names]
    used = used[np.argsort(nesting, kind="stable")]
    has_line = (frames.source[used] != NONE) & (frames.line[used] > 0)
    function = np.where(has_line, NONE, frames.function[used])
    first, line = distinct(function, frames.source[used], frames.line[used])
    stand_in = np.zeros(len(frames), np.int32)
    stand_in[used] = used[first][line]
    result: Array = stand_in[site]
    return result
