"""What the user is looking at, in terms that hold from one reading to the next."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.query.filters import Filters
from cutaway.query.query import FrameMode, Query
from cutaway.tables.recognition import Numbered, identity_of, number_of
from cutaway.tables.result import Row, on_screen
from cutaway.views.registry import VIEWS
from cutaway.web.offers import offered_views, without_unused

YOUR_LINES = "summary"
RUNNING = "cpu"
"""As a method of a `wall` recording: its running time."""
RECENT_SECONDS = 10
_MOST_ROWS = 200
_TABS = (
    *(YOUR_LINES, "functions", "call-tree", "threads", "processes", "tasks", "spans"),
    *("resources", "holders", "types", "lifetime"),
)


class _Step(NamedTuple):
    filter: str
    name_column: str
    number_column: str | None
    view: str


_STEPS = {
    "processes": _Step("process", "process_name", "unique_process_id", "threads"),
    "threads": _Step("thread", "thread_name", "unique_thread_id", "functions"),
    "tasks": _Step("task", "task_name", None, YOUR_LINES),
    "spans": _Step("span", "span_name", None, YOUR_LINES),
    "resources": _Step("resource", "resource_name", "resource_id", "holders"),
    "types": _Step("type", "type_name", None, YOUR_LINES),
}
_NUMBERED: dict[str, Numbered] = {"process": "process", "thread": "thread", "resource": "resource"}


class Choice(NamedTuple):
    """A row that was drilled into."""

    filter: str
    name: str
    identity: Hashable | None = None


@dataclass(frozen=True)
class Lens:
    """What stays as it is when the user goes from view to view, and back."""

    frames: FrameMode
    method: str | None = None
    is_recent: bool = False
    shows_idle: bool | None = None
    """None shows idle waiting only if there is little else."""

    def method_in(self, profile: ProfileData) -> str:
        return self.method or profile.run.methods[0]


@dataclass(frozen=True)
class Place:
    view: str = YOUR_LINES
    chosen: tuple[Choice, ...] = ()
    function: Choice | None = None
    line: int | None = None
    """Of the source, for the cursor to start on."""
    sort: str | None = None

    def query(self, profile: ProfileData, lens: Lens) -> Query:
        given = {each.filter: _word_for(each, profile) for each in self.chosen}
        filters, method = Filters().narrowed(**given), lens.method_in(profile)
        if lens.is_recent and (start := (profile.run.wall_time or 0) / 1e9 - RECENT_SECONDS) > 0:
            filters = filters.narrowed(start=start)
        query = Query(
            self.view,
            method if method in profile.run.methods else "wall",
            filters.narrowed(waits="all" if lens.shows_idle else None),
            lens.frames,
            limit=0 if self.view == "source" else _MOST_ROWS,
            function=self.function and _word_for(self.function, profile),
        )
        return without_unused(profile, query)

    def below(self, row: Row, profile: ProfileData) -> Self | None:
        """Where a row leads."""
        if step := _STEPS.get(self.view):
            kind, number = _NUMBERED.get(step.filter), row.get(step.number_column or "")
            if not (number or row[step.name_column]):
                return None
            identity = identity_of(profile, kind, number) if kind and number else None
            others = [each for each in self.chosen if each.filter != step.filter]
            choice = Choice(step.filter, row[step.name_column] or "", identity)
            return type(self)(step.view, (*others, choice))
        if self.view == "source":
            return None
        is_neighbour = self.view == "caller-callee" and row["type"] != 0
        return self.of_function("caller-callee" if is_neighbour else "source", row, profile)

    def of_function(self, view: str, row: Row, profile: ProfileData) -> Self | None:
        if not row.get("function_id"):
            return None
        identity = identity_of(profile, "function", row["function_id"])
        function = Choice("function", on_screen(row, "function_name"), identity)
        return type(self)(view, self.chosen, function, row.get("line_number"))

    def at_tab(self, view: str) -> Self:
        return type(self)(view, self.chosen)

    def under_method(self, method: str) -> Self:
        """Another method lacks this one's own views."""
        is_shared = VIEWS[self.view].method in (None, method)
        return self if is_shared else self.at_tab(YOUR_LINES)


def _word_for(choice: Choice, profile: ProfileData) -> str:
    if choice.identity is None:
        return choice.name
    if number := number_of(profile, _NUMBERED.get(choice.filter, "function"), choice.identity):
        return f"#{number}"
    if choice.filter == "function":  # Its first line may have become known.
        return choice.name
    raise CutawayError(f"{choice.name} is no longer in the recording")


def methods_of(profile: ProfileData) -> list[str]:
    names = list(profile.run.methods)
    if "wall" in names:
        names.insert(names.index("wall") + 1, RUNNING)
    return names


def tabs_of(profile: ProfileData, method: str) -> list[str]:
    offered = {each["name"] for each in offered_views(profile) if each["method"] in (None, method)}
    return [name for name in _TABS if name in offered]
