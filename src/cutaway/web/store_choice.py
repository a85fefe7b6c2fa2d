"""Which of a store's slices an address chooses."""

from datetime import UTC, datetime
from typing import NamedTuple, cast, get_args

from cutaway.compare.sides import Per
from cutaway.fleet.stretch import Stretch
from cutaway.model.errors import CutawayError
from cutaway.model.moments import parse_moment
from cutaway.query.filters import Filters
from cutaway.web.queries import Parameters, labels_in, number_in


class Side(NamedTuple):
    stretch: Stretch
    labels: tuple[str, ...]

    @property
    def filters(self) -> Filters:
        start, end = map(_in_utc, self.stretch.edges)
        return Filters(label=self.labels).narrowed(start=start, end=end)


class Choice(NamedTuple):
    new: Side
    base: Side | None = None
    """Set for a comparison, as are the rest."""
    per: Per | None = None
    span: str | None = None
    """The name of the spans that are counted for the scaling."""


def choice_in(asked: Parameters) -> Choice:
    def side(stretch_key: str, label_key: str) -> Side:
        stretch = stretch_in(asked.get(stretch_key) or asked["stretch"])
        own = [asked[label_key]] if label_key in asked else []
        keys = [label.partition("=")[0] for label in own]
        shared = [label for label in labels_in(asked) if label.partition("=")[0] not in keys]
        return Side(stretch, tuple(sorted(own + shared)))

    new = side("stretch", "new-label")
    if not asked.keys() & {"base-stretch", "base-label"}:
        return Choice(new)
    if (base := side("base-stretch", "base-label")) == new:
        raise CutawayError("the base and the new side are the same; choose another for one of them")
    per, span = asked.get("per"), asked.get("span", "")
    return Choice(
        new,
        base,
        cast(Per, per) if per in get_args(Per) else None,
        span if span and not number_in(span) else None,
    )


def stretch_in(text: str) -> Stretch:
    begin, end = map(parse_moment, text.partition("_")[::2])
    if begin is None or end is None or begin >= end:
        raise CutawayError("this address names no stretch of time; choose one above")
    return Stretch(begin, end)


def in_address(stretch: Stretch) -> str:
    """Widened to whole seconds."""
    begin, end = stretch.edges
    return f"{_in_utc(begin - begin % 10**9)}_{_in_utc(end + -end % 10**9)}"


def _in_utc(moment: int) -> str:
    return datetime.fromtimestamp(moment // 1000 / 1e6, UTC).isoformat().replace("+00:00", "Z")
