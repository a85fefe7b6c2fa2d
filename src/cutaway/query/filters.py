"""Which threads and stacks a query keeps."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.profile import CONTENDED_KINDS, Profile
from cutaway.query.frame_modes import ShownStacks
from cutaway.query.query import LAST_SECOND, Filters, Query


class NoMatchError(CutawayError):
    """A filter names something that the profile lacks."""


def some_of(names: Iterable[str], most: int = 8) -> str:
    distinct = [name for name in dict.fromkeys(names) if name]
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more or "none"


def _chosen_rows(wanted: Sequence[str], ids: Array, names: Array, noun: str) -> Array:
    """Rows by id, by name, or as `#N` for the Nth row: ids and names can both repeat."""
    chosen = np.full(len(ids), not wanted)
    for word in wanted:
        matches = names == word
        if re.fullmatch(r"\d{1,18}", word, re.ASCII):
            matches |= ids == int(word)
        elif re.fullmatch(r"#\d{1,18}", word, re.ASCII):
            matches |= np.arange(len(ids)) + 1 == int(word[1:])
        if not matches.any():
            raise NoMatchError(
                f"no {noun} has the id or name {word!r}; there are: {some_of(names)}"
            )
        chosen |= matches
    return chosen


def with_marks_resolved(profile: Profile, filters: Filters) -> Filters:
    """A name that was given several times means its first, or its first after the start."""
    marks = profile.marks
    for edge, name in (("start", filters.start_mark), ("end", filters.end_mark)):
        if name is None:
            continue
        times = np.sort(marks.timestamp[marks.name == name] / 1e9).tolist()
        times += {"start": [0], "end": [LAST_SECOND]}.get(name, [])
        if not times:
            raise CutawayError(
                f"{name!r} is neither a number of seconds nor a mark; there are: "
                f"{some_of(['start', *marks.name, 'end'])}"
            )
        later = [time for time in times if edge == "start" or time > (filters.start or 0)]
        filters = filters.narrowed(**{edge: (later or times)[0]})
    return filters


def chosen_processes(profile: Profile, query: Query) -> Array:
    return _chosen_rows(
        query.filters.process, profile.processes.pid, profile.processes.name, "process"
    )


def chosen_threads(profile: Profile, query: Query) -> Array:
    threads = profile.threads
    chosen = _chosen_rows(query.filters.thread, threads.tid, threads.name, "thread")
    chosen &= chosen_processes(profile, query)[threads.process]
    return chosen


def chosen_resources(profile: Profile, filters: Filters) -> Array:
    resources = profile.resources
    if filters.resource or filters.waits == "all":
        ids = np.arange(len(resources)) + 1
        return _chosen_rows(filters.resource, ids, resources.name, "resource")
    return np.isin(resources.kind, CONTENDED_KINDS)


def chosen_types(profile: Profile, filters: Filters) -> Array:
    return _chosen_rows(filters.type, np.full(len(profile.types), NONE), profile.types.name, "type")


def chosen_events(profile: Profile, filters: Filters) -> Array:
    names = [
        word.replace("_", "-") if word not in profile.events.name else word
        for word in filters.event
    ]
    return _chosen_rows(names, np.full(len(profile.events), NONE), profile.events.name, "event")


def chosen_stacks(profile: Profile, shown: ShownStacks, query: Query) -> Array:
    filters = query.filters
    chosen = np.ones(len(profile.stacks), bool)
    if filters.focus:
        chosen &= _containing(profile, filters.focus, "--focus")
    if filters.ignore:
        chosen &= ~_containing(profile, filters.ignore, "--ignore")
    if filters.module:
        chosen &= np.any([_executing_in(name, shown, query) for name in filters.module], axis=0)
    return chosen


def _containing(profile: Profile, patterns: Sequence[str], option: str) -> Array:
    """Hidden frames count too, so that the frame mode changes no total."""
    try:
        expressions = [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise CutawayError(f"{option} takes a regular expression: {error}") from error
    matches = np.array(
        [any(each.search(name) for each in expressions) for name in profile.functions.name], bool
    )
    return profile.tree.along_paths(
        np.logical_or, matches[profile.frames.function[profile.stacks.frame]]
    )


def _executing_in(name: str, shown: ShownStacks, query: Query) -> Array:
    profile = shown.profile
    modules = profile.modules
    matches = (modules.name == name) | (modules.path == name)
    if query.by == "package" or not matches.any():
        matches |= modules.package == name
    if not matches.any():
        raise NoMatchError(f"no module or package is named {name!r}; `--view modules` lists them")
    is_inside = matches[profile.functions.module[profile.frames.function]]
    # The rows of the modules view, unless this mode hides the module altogether.
    is_ever_shown = is_inside[shown.frame].any()
    result: Array = is_inside[
        shown.frame[shown.node_of_stack] if is_ever_shown else profile.stacks.frame
    ]
    return result
