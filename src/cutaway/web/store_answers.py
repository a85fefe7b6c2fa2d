"""What the page can ask of a store."""

import time
from collections.abc import Sequence

from cutaway.fleet.chart import amounts_for, chart_of
from cutaway.fleet.events import SliceEvents
from cutaway.fleet.layout import HOUR, MILLISECOND
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.model.columnar import Array
from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.no_match import NoMatchError
from cutaway.web.answers import QUESTIONS
from cutaway.web.carrying import NUMBERED, OF_ROWS, Carrier
from cutaway.web.offers import without_unused
from cutaway.web.payloads import Json
from cutaway.web.queries import BETWEEN_LABELS, Parameters, labels_in, number_in, query_of
from cutaway.web.store_chart import chart_payload, edges_for, label_values
from cutaway.web.store_choice import Choice, Side, choice_in, in_address, stretch_in
from cutaway.web.store_editions import Edition, StoreEditions
from cutaway.web.wording import for_the_page, naming_store_controls

_USUAL_SLICE = 60 * 10**9
_NO_SUCH_NUMBER = "#0"

_NOTHING_READ: Json = {"covered": [], "skipped": [], "label_values": {}}
_BEFORE_ANY_SLICE: Json = _NOTHING_READ | {
    "methods": [],
    "events": [],
    "filters": [each.key for each in FILTERS.values()],
    "lacked_filters": [],
    "fixed_filters": {},
    "frames": ["mixed"],
    "views": [{"name": "summary", "meaning": "", "method": None, "group": "Summary"}],
}


class StoreAnswers:
    questions = (*QUESTIONS, "enter", "chart", "extent", "refresh")

    def __init__(self, store: OpenStore, filters: Filters, mine: Sequence[str]) -> None:
        """The filters say where the page starts: by default, at the store's last hour."""
        self._store, self._editions = store, StoreEditions(store, mine)
        self._carrier = Carrier(self._editions.answers)
        self._margin = _USUAL_SLICE
        first, last = self._extent().edges
        self._end_at_refresh = last
        begin, end = store.stretch(filters)
        if end is None:
            end = last if begin is None or begin < last else max(time.time_ns(), begin + 10**9)
        if begin is None:
            begin = max(end - HOUR, first) if first < end else end - HOUR
        self._start = {"stretch": in_address(Stretch(begin, max(end, begin + 1)))}
        if filters.label:
            self._start["label"] = BETWEEN_LABELS.join(filters.label)

    def answer(self, question: str, asked: Parameters) -> Json:
        if question == "about":
            store = {"store": {"start": self._start}, "command": [str(self._store.place)]}
            return _BEFORE_ANY_SLICE | store
        if question == "enter":
            return self._enter(asked)
        if question == "chart":
            return self._chart(asked)
        if question in ("extent", "refresh"):
            return self._look_again(question == "refresh")
        edition = self._editions.named(asked["edition"])
        with edition.answering:
            self._carrier.note_meanings(edition.name, asked)
            answer: Json = getattr(edition.answers, question)(asked)
            return answer

    def _extent(self) -> Stretch:
        if not (extent := self._store.extent()):
            raise CutawayError(f"{self._store.place} has no slices yet")
        return extent

    def _look_again(self, is_refresh: bool) -> Json:
        (first, last), end_before = self._extent().edges, self._end_at_refresh
        if is_refresh:
            self._end_at_refresh = last
            self._editions.expire()
        return {
            "extent": [first // MILLISECOND, last // MILLISECOND],
            "end_before": end_before // MILLISECOND,
        }

    def _enter(self, asked: Parameters) -> Json:
        """Reads what the address chooses. It gives what that offers, and the address for it."""
        try:
            choice = choice_in(asked)
            edition = self._editions.of_choice(choice)
            with edition.answering:
                about = {"is_diff": False, "trouble": None} | edition.answers.about(asked)
        except CutawayError as error:
            return {"address": asked, "about": _NOTHING_READ | {"trouble": _in_words(error)}}
        about |= {
            "command": [str(self._store.place)],
            "covered": [_covered(profile) for profile in edition.profiles],
            "skipped": [each for profile in edition.profiles for each in _skipped_in(profile)],
            "label_values": label_values(edition.profiles),
        }
        return {"address": self._carried(asked, choice, edition), "about": about}

    def _carried(self, asked: Parameters, choice: Choice, edition: Edition) -> Parameters:
        if asked.get("edition") == edition.name:
            return asked
        before = self._editions.choices.get(asked.get("edition", ""), choice)
        # A comparison has no numbers, and names a function in a way of its own.
        dropped = [key for key in NUMBERED if choice.base and number_in(asked.get(key, ""))]
        dropped += ["wait"] * ("edition" in asked)  # Its times count from the stretch's start.
        if bool(before.base) != bool(choice.base):
            dropped += ["function", "line", "root", "sort", *OF_ROWS]
        kept = {key: value for key, value in asked.items() if key not in dropped}
        return self._carrier.carried(kept, edition.name)

    def _chart(self, asked: Parameters) -> Json:
        shown, key = stretch_in(asked["shown"]), asked["by"]
        edges = edges_for(shown)
        blank = {"edges": (edges // MILLISECOND).tolist(), "key": key}
        try:
            edition = self._edition_around(shown, edges, labels_in(asked))
        except NoMatchError:
            return blank | {"series": [], "rest": None, "keys": {}, "warnings": []}
        (profile,) = edition.profiles
        # The chart has no cost to show for a thread or a span that its time lacks.
        carried = dict.fromkeys(asked.keys() & NUMBERED, _NO_SUCH_NUMBER)
        carried |= self._carrier.carried(asked, edition.name)
        if carried.get("method") not in profile.run.methods:
            carried["method"] = profile.run.methods[0]
        method = METHODS[carried["method"]]
        with edition.answering:
            filters = without_unused(profile, query_of(carried | {"view": "functions"})).filters
            amounts = {each.column: each for each in amounts_for(method, filters)}
            amount = amounts.get(asked.get("amount", "")) or next(iter(amounts.values()))
            chart = chart_of(profile, method, filters, amount, key, edges)
        wanted = set(asked.get("values", "").split(BETWEEN_LABELS))
        return blank | {
            **chart_payload(chart, wanted),
            **amount._asdict(),
            "method": method.name,
            "amounts": {name: each.title for name, each in amounts.items()},
            "keys": label_values([profile]),
            "slice_time": (profile.run.slice_time or 0) / MILLISECOND,
            "warnings": _skipped_in(profile),
        }

    def _edition_around(self, shown: Stretch, edges: Array, labels: list[str]) -> Edition:
        """With the slices that reach into the chart, though their middles lie outside it."""
        (begin, end), (first, last) = shown.edges, self._extent().edges
        if begin <= first and last <= end:  # The views may have this very reading.
            return self._editions.of_choice(Choice(Side(shown, tuple(sorted(labels)))))
        while True:
            margin = self._margin
            stretch = Stretch(int(edges[0]) - margin, int(edges[-1]) + margin)
            edition = self._editions.of_choice(Choice(Side(stretch, tuple(sorted(labels)))))
            if (slice_time := edition.profiles[0].run.slice_time or 0) <= 2 * margin:
                return edition
            self._margin = slice_time


def _skipped_in(profile: ProfileData) -> list[str]:
    events = profile.store
    assert isinstance(events, SliceEvents)
    return events.snapshot.warnings()


def _covered(profile: ProfileData) -> list[int]:
    begin = (profile.run.started_at or 0) * 1000
    return [round(begin), round(begin + (profile.run.wall_time or 0) / MILLISECOND)]


def _in_words(error: CutawayError) -> str:
    text = naming_store_controls(for_the_page(str(error)))
    return f"{text[0].upper()}{text[1:]}."
