"""A store, from which any stretch of time becomes an ordinary profile."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from cutaway.fleet.assembling import Assembly
from cutaway.fleet.batch import Batch
from cutaway.fleet.batch_events import Numbers
from cutaway.fleet.code_reading import Wanted, all_of, all_stacks, read_code
from cutaway.fleet.engines import Embedded, Engine
from cutaway.fleet.events import SliceEvents
from cutaway.fleet.layout import host_in_names
from cutaway.fleet.listing import extent_of, store_beneath
from cutaway.fleet.places import Place
from cutaway.fleet.schema import HOST, STORED_EVENTS, RowKind, among
from cutaway.fleet.snapshot import Snapshot
from cutaway.fleet.stretch import Stretch, stretch_for
from cutaway.fleet.summed_allocations import last_slice_ends
from cutaway.fleet.sums import SUMMED_TABLES, sum_by_stack
from cutaway.fleet.survey import combined, survey
from cutaway.model.errors import CutawayError
from cutaway.model.privacy import mask_secrets
from cutaway.model.profile import ProfileData
from cutaway.query.filters import Filters
from cutaway.query.no_match import NoMatchError, some_of
from cutaway.store.validate import validate_tables


class OpenStore:
    def __init__(self, place: Place, engine: Engine | None = None) -> None:
        self.place, self.engine = place, engine or Embedded()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CutawayError(f"cannot read {self.place}: {error.strerror or error}") from error
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise CutawayError(f"{self.place} has a slice that is damaged ({error})") from error

    def extent(self) -> Stretch | None:
        with self._reading():
            return extent_of(self.place)

    def profile(self, stretch: Stretch, labels: Sequence[str] = ()) -> ProfileData:
        """`labels` are as for --label. They only spare it the recorders that never had them, so
        the filter is still to be applied."""
        with self._reading():
            snapshot = Snapshot(self.place, self.engine, stretch)
            _keep_labelled(snapshot, labels)
            return snapshot.steadily(partial(self._assemble, snapshot, stretch))

    def stretch(self, filters: Filters) -> Stretch:
        """That of --from, --to and --last."""
        return stretch_for(filters, lambda: (self.extent() or Stretch()).begin or 0)

    def _assemble(self, snapshot: Snapshot, stretch: Stretch) -> ProfileData:
        surveys = snapshot.map(survey, snapshot.batches())
        if not any(len(each[RowKind.SLICE]) for each in surveys):
            raise NoMatchError(self._about_nothing(snapshot, stretch))
        found = combined(surveys)
        del surveys
        assembly = Assembly(found)
        sizes, threads = assembly.totals(), assembly.tables["contexts"].thread
        sums = {
            table: sum_by_stack(snapshot, table, assembly.indexes["contexts"], threads)
            for table in SUMMED_TABLES
            if table in sizes
        }
        if sums and sizes.keys() & STORED_EVENTS.keys() == sums.keys():
            stacks = all_of([Wanted(each.stack, each.file) for each in sums.values()])
        else:
            stacks = all_stacks(snapshot)
        assembly.add_code(read_code(snapshot, found, stacks))
        last_ends = None
        if "allocations" in sizes:
            last_ends = last_slice_ends(found[RowKind.SLICE], assembly.recorder_of_context)
        numbers = Numbers(assembly.origin, assembly.indexes, threads, sizes, last_ends)
        events = SliceEvents(snapshot, numbers, assembly.recorder_of_context, found[RowKind.SLICE])
        events.shortcuts.know(sums, len(assembly.tables["stacks"]))
        profile = ProfileData(assembly.run(), store=events, **assembly.tables)
        profile.run.warnings += snapshot.warnings()
        validate_tables(profile)
        mask_secrets(profile)
        return profile

    def _about_nothing(self, snapshot: Snapshot, stretch: Stretch) -> str:
        skipped = "".join(f"; {each.rstrip('.')}" for each in snapshot.warnings()[:1])
        if not (extent := self.extent()) and (beneath := store_beneath(self.place)):
            return f"{self.place} is not a store, but {self.place}/{beneath} is"
        if stretch == Stretch() or not extent:
            return f"{self.place} has no slices yet{skipped}"
        return f"{self.place} has no slices {stretch}; it has some {extent}{skipped}"


def _keep_labelled(snapshot: Snapshot, labels: Sequence[str]) -> None:
    """As with the filter, different keys must all match, and any value of one key."""
    wanted: dict[str, set[str | None]] = {}
    for key, has_value, value in (label.partition("=") for label in labels):
        wanted.setdefault(key, set()).add(value if has_value else None)
    if not snapshot.parts:
        return
    if None not in (hosts := wanted.pop(HOST, {None})):
        names = [part.name for part in snapshot.parts]
        in_names = {host_in_names(host or "") for host in hosts}
        snapshot.keep_recorders({name.recorder for name in names if name.host in in_names})
        if not snapshot.parts:
            known = (f"{HOST}={name.host}" for name in names)
            raise _no_such_labels([each for each in labels if each.startswith(f"{HOST}=")], known)
    if wanted:
        found = snapshot.steadily(lambda: snapshot.map(_labels_by_recorder, snapshot.batches()))
        pairs = [(recorder, json.loads(text)) for each in found for recorder, text in each]
        snapshot.keep_recorders(
            {
                recorder
                for recorder, has in pairs
                if all(key in has and {None, has[key]} & values for key, values in wanted.items())
            }
        )
        if pairs and not snapshot.parts:
            known = (f"{key}={value}" for _, has in pairs for key, value in has.items())
            raise _no_such_labels(labels, known)


def _no_such_labels(labels: Sequence[str], known: Iterator[str]) -> NoMatchError:
    words = " and ".join(map(repr, labels))
    return NoMatchError(
        f"nothing in that time has the label {words}; there are: {some_of(sorted(known))}"
    )


def _labels_by_recorder(batch: Batch) -> list[tuple[str, str]]:
    labelled = among(RowKind.CONTEXT, RowKind.SPAN)
    select = f"SELECT DISTINCT recorder, labels FROM {batch.rows()} WHERE {labelled}"
    return batch.run(lambda database: database.execute(select).fetchall())
