"""Tells an allocator's arenas from other mappings.

An allocator maps much at once and hands it out unseen, so the stack that happened to make it map
says nothing of who uses the memory.
"""

import re
from collections.abc import Iterable
from itertools import islice

from cutaway.ingest.frame_names import Place
from cutaway.model.profile import Kind, Role

_ALLOCATOR_FUNCTION = re.compile(
    r"^_?mi_|(^|_)je_|jemalloc|mimalloc|tcmalloc|snmalloc|rpmalloc|^scudo::|^rml::internal::"
    r"|^pages_map$|^blas_memory_alloc$"
)
_ALLOCATOR_MODULE = re.compile(r"lib((je|mi|tc|sn|rp|tbb)malloc|\w*openblas)")
# These map what their caller asks for, with the caller's flags.
_MESSENGER_MODULE = re.compile(r"(mmap|_ctypes|_cffi_backend|libffi)[.-]")
_DEEPEST_ALLOCATOR_FRAME = 4


def arena_owner(stack: Iterable[Place], is_reservation: bool) -> str | None:
    """For a stack that made a mapping: the module whose allocator that is an arena of.

    Where names are missing, MAP_NORESERVE is the sign, as allocators ask for more than they need.
    """
    places = list(islice(stack, _DEEPEST_ALLOCATOR_FRAME))
    if not places or places[0].function["kind"] != Kind.NATIVE:
        return None
    caller, module = places[0].function, places[0].module
    is_library = caller["role"] != Role.USER or caller.get("is_unnamed")
    is_arena = (
        (is_reservation and is_library and not _MESSENGER_MODULE.search(module))
        or _ALLOCATOR_MODULE.search(module)
        or any(
            place.module == module and _ALLOCATOR_FUNCTION.search(place.function["name"])
            for place in places
        )
    )
    return module if is_arena else None
