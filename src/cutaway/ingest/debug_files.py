"""Which binaries are worth asking a debuginfod server about."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from cutaway.spool.facts import Module, ModuleRole
from cutaway.symbols import debuginfod, elf

Fetch = Callable[[dict[str, str]], bool]
"""It takes the names of binaries by build id, and returns whether any debug file has come."""


def lacking_debug_files(modules: Iterable[Module]) -> dict[str, str]:
    lacking = {}
    for fact in modules:
        build_id, path = fact.build_id.hex(), os.fsdecode(fact.path).removesuffix(" (deleted)")
        cached = debuginfod.cached_file(build_id)
        if fact.role == ModuleRole.AGENT or not cached or debuginfod.is_recent_miss(cached):
            continue
        for file in filter(None, (path, os.fsdecode(fact.handle))):
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                if file == elf.VDSO or elf.build_id_of(binary) != build_id:
                    continue
                if not (elf.has_dwarf(binary) or elf.find_debug_file(binary, file)):
                    lacking[build_id] = os.path.basename(path)
                break
    return lacking
