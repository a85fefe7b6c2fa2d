"""Finding the same thing in a later reading of a recording, where its number may differ."""

from collections import Counter
from collections.abc import Hashable
from typing import Literal

from cutaway.model.columnar import lookup
from cutaway.model.profile import ProfileData
from cutaway.tables.result import ViewTable

Numbered = Literal["function", "thread", "process", "resource", "span"]

_TABLES = {"thread": "threads", "process": "processes", "span": "spans"}
_OF_CODE = ("function_name", "module_path", "module_name", "source_file", "function_line_number")
_OF_PLACE = ("kind", "type", "section", "line_number", "instruction_address", "name")
_OF_OTHERS = (
    *("type_name", "path", "resource_name", "resource_kind", "resource_location"),
    *("task_name", "span_name", "label", "cpu", "begin_time"),
)
_OF_OWNER = {
    "processes": ("process_id",),
    "threads": ("process_id", "thread_id"),
    "waits": ("process_id", "thread_id"),
}
"""In other views, a row loses its thread when a second one runs its code."""


def identities(profile: ProfileData, kind: Numbered) -> list[Hashable]:
    """Of the rows that `#1`, `#2` and so on stand for."""
    functions, threads, processes = profile.functions, profile.threads, profile.processes
    if kind in _TABLES and (keys := profile.store.lasting_keys(_TABLES[kind])) is not None:
        columns = [keys]
    elif kind == "function":
        path = lookup(profile.sources.path, functions.source)
        module = profile.modules.name[functions.module]
        columns = [functions.name, module, path, functions.first_line]
    elif kind == "thread":
        columns = [processes.pid[threads.process], threads.tid]
    elif kind == "process":
        columns = [processes.pid]
    elif kind == "resource":
        resources = profile.resources
        columns = [resources.name, resources.kind, lookup(profile.sources.path, resources.source)]
    else:
        columns = [profile.spans.begin_time]
    return _told_apart(list(zip(*(each.tolist() for each in columns), strict=True)))


def identity_of(profile: ProfileData, kind: Numbered, number: int) -> Hashable | None:
    known = profile.remembered(identities, kind)
    return known[number - 1] if 0 < number <= len(known) else None


def number_of(profile: ProfileData, kind: Numbered, identity: Hashable) -> int | None:
    known = profile.remembered(identities, kind)
    return known.index(identity) + 1 if identity in known else None


def row_identities(table: ViewTable) -> list[Hashable]:
    """In a tree, a row's includes its ancestors'."""
    wanted = (*_OF_CODE, *_OF_PLACE, *_OF_OTHERS, *_OF_OWNER.get(table.view, ()))
    columns = [table.column(name).tolist() for name in wanted if name in table.names]
    rows: list[Hashable] = list(zip(*columns, strict=True)) or [()] * len(table)
    if table.draft.parent is not None:
        places = {row: place for place, row in enumerate(table.draft_rows.tolist())}
        for place, parent in enumerate(table.draft.parent[table.draft_rows].tolist()):
            rows[place] = hash((rows[place], rows[places[parent]] if parent in places else None))
    return _told_apart(rows)


def _told_apart(keys: list[Hashable]) -> list[Hashable]:
    seen, result = Counter[Hashable](), list[Hashable]()
    for key in keys:
        result.append((key, seen[key]))
        seen[key] += 1
    return result
