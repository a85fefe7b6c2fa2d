"""Tells an allocator's arenas from other mappings.

An allocator maps much at once and hands it out unseen, so the stack that happened to make it map
says nothing of who uses the memory.
"""

import re

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Kind, Profile, Role

_ALLOCATOR_FUNCTION = re.compile(
    r"^_?mi_|(^|_)je_|jemalloc|mimalloc|tcmalloc|snmalloc|rpmalloc|^scudo::|^rml::internal::"
    r"|^pages_map$|^blas_memory_alloc$"
)
_ALLOCATOR_MODULE = re.compile(r"lib((je|mi|tc|sn|rp|tbb)malloc|\w*openblas)")
# These map what their caller asks for, with the caller's flags.
_MESSENGER_MODULE = re.compile(r"(mmap|_ctypes|_cffi_backend|libffi)[.-]")
_DEEPEST_ALLOCATOR_FRAME = 4


def arena_owners(profile: Profile, stack: Array, is_reservation: Array) -> Array:
    """For each stack that made a mapping: the module whose allocator it is an arena of, or NONE.

    Where names are missing, MAP_NORESERVE is the sign, as allocators ask for more than they need.
    """
    functions, module_names = profile.functions, profile.modules.name
    function_at = profile.frames.function[profile.stacks.frame]
    caller = function_at[stack]
    module, is_native = functions.module[caller], functions.kind[caller] == Kind.NATIVE
    is_library = (functions.role[caller] != Role.USER) | functions.is_unnamed[caller]
    is_arena = is_reservation & is_library & ~_matches(_MESSENGER_MODULE, module_names, module)
    is_arena |= _matches(_ALLOCATOR_MODULE, module_names, module)
    for _ in range(_DEEPEST_ALLOCATOR_FRAME):
        function = function_at[stack]
        is_its_own = functions.module[function] == module
        is_arena |= is_its_own & _matches(_ALLOCATOR_FUNCTION, functions.name, function)
        parent = profile.stacks.parent[stack]
        stack = np.where(parent == NONE, stack, parent)
    return np.where(is_arena & is_native, module, NONE)


def _matches(pattern: re.Pattern[str], names: Array, ids: Array) -> Array:
    used, position = np.unique(ids, return_inverse=True)
    result: Array = np.array([bool(pattern.search(name)) for name in names[used]], bool)[position]
    return result
