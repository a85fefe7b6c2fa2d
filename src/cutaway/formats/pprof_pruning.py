"""A pprof file's `drop_frames` and `keep_frames`, applied as pprof applies them.

A function that matches the first and not the second goes, with all that it calls, and its cost
falls to its caller. Heap profiles hide the allocator in this way.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from cutaway.formats.importer import MalformedError
from cutaway.model.text import storable
from cutaway.store.database import small_database
from cutaway.store.driver import duckdb
from cutaway.symbols.demangling import demangle

_BEFORE_ARGUMENTS = re.compile(r"\.?((?:\(anonymous namespace\)|operator\(\)|[^(])*+)")
# DuckDB has RE2: the syntax that the file is written in, and no pattern takes it long.
_DROPPED = """
    SELECT name FROM unnest($names::VARCHAR[]) AS names(name)
    WHERE regexp_full_match(name, $drop) AND NOT ($keep != '' AND regexp_full_match(name, $keep))
"""


def _without_arguments(name: str) -> str:
    found = _BEFORE_ARGUMENTS.match(name)
    return storable(found[1] if found else name)


def _dropped_functions(message: Any, texts: dict[int, str]) -> set[int]:
    names = {
        each.id: _without_arguments(demangle(name))
        for each in message.function
        if (name := texts[each.name] or texts[each.system_name])
    }
    drop, keep = (storable(texts[each]) for each in (message.drop_frames, message.keep_frames))
    try:
        with small_database() as database:
            parameters = {"names": list(names.values()), "drop": drop, "keep": keep}
            dropped = {name for (name,) in database.execute(_DROPPED, parameters).fetchall()}
    except duckdb.Error as error:
        raise MalformedError("its drop_frames or keep_frames is no regular expression") from error
    return {function for function, name in names.items() if name in dropped}


class Pruner:
    def __init__(self, message: Any, texts: dict[int, str]) -> None:
        dropped = _dropped_functions(message, texts)
        self.kept_lines: dict[int, int] = {}
        """For each location that has a dropped function, how many inlined frames lie above it."""
        for location in message.location:
            for above, line in enumerate(reversed(location.line)):
                if line.function_id in dropped:
                    self.kept_lines[location.id] = above
                    break

    def kept(self, locations: Iterable[int]) -> Iterator[int]:
        """Outermost first. Nothing goes before one has stayed, or no stack would be left."""
        may_drop = False
        for location in locations:
            if location not in self.kept_lines:
                may_drop = True
            elif may_drop:
                if self.kept_lines[location]:
                    yield location
                return
            yield location
