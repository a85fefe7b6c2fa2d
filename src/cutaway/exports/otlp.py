"""OpenTelemetry's profiles: the body of an OTLP request, with a profile for each measure."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import IO, NamedTuple

import numpy as np
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)
from opentelemetry.proto.profiles.v1development.profiles_pb2 import Profile, ScopeProfiles

from cutaway.exports.costs import costs_of
from cutaway.exports.naming import Owner, owner_of, sample_type
from cutaway.exports.otel_environment import resource_attributes
from cutaway.exports.otlp_dictionary import Dictionary, Value, any_value
from cutaway.formats.unsupported import OTLP_START
from cutaway.model.columnar import distinct, rows_by, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.methods import SAMPLES, Measure
from cutaway.model.profile import ProfileData
from cutaway.model.text import storable
from cutaway.model.units import Unit
from cutaway.query.selection import Selection
from cutaway.views.engine import Views

IS_GZIPPED = False
_SCOPE = "cutaway"
_PROFILE_ID_BYTES = 16
_HOST_LABEL, _SERVICE_LABEL = "host", "service"


class Coverage(NamedTuple):
    began_at: int
    """Nanoseconds since 1970, or 0 if that is not known."""
    length: int


class _Period(NamedTuple):
    name: str
    unit: Unit
    length: int


def recognises(start: bytes, is_whole: bool) -> bool:
    """OTLP's other signals begin in the same way, so the scope must be Cutaway's."""
    return bool(OTLP_START.match(start)) and f"\n\x07{_SCOPE}\x12".encode() in start


def write(selection: Selection, file: IO[bytes]) -> None:
    selections = [selection] if selection.query.method else _of_every_method(selection)
    file.write(request_for(selections, _coverage_of(selection)).SerializeToString())


def request_for(
    selections: Sequence[Selection], coverage: Coverage
) -> ExportProfilesServiceRequest:
    builder = _Builder(coverage)
    for selection in selections:
        builder.add(selection)
    return builder.finish(selections[0].recorded)


def _of_every_method(first: Selection) -> list[Selection]:
    """Their warnings are added to those of the first."""
    selections, views = [first], Views(first.recorded)
    for method in first.recorded.methods[1:]:
        filters = first.query.filters
        if not method.takes_all_waits:
            filters = replace(filters, waits="locks")
        try:
            other = views.selection(replace(first.query, method=method.name, filters=filters))
        except CutawayError as error:
            first.warnings.append(f"The {method.name} method is left out: {error}.")
        else:
            selections.append(other)
            first.warnings.extend(each for each in other.warnings if each not in first.warnings)
    return selections


def _coverage_of(selection: Selection) -> Coverage:
    run = selection.recorded.run
    begin, end = (min(max(each, 0), run.wall_time or 0) for each in selection.query.filters.window)
    return Coverage(round(run.started_at * 1e9) + begin if run.started_at else 0, end - begin)


class _Builder:
    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._request = ExportProfilesServiceRequest()
        self._dictionary = Dictionary(self._request.dictionary)
        self._given = resource_attributes()
        self._scopes: list[ScopeProfiles] = []
        self._scope_numbers: dict[tuple[str, str], int] = {}

    def add(self, selection: Selection) -> None:
        selection = selection.narrowed(_measures_of(selection))
        profile, costs = selection.profile, costs_of(selection, by_owner=True)
        contexts, context_of_row = np.unique(costs.context, return_inverse=True)
        owners = [owner_of(profile, context) for context in contexts]
        scopes = [self._scope_number(profile, each.host, each.labels) for each in owners]
        attributes = [self._dictionary.attributes(_attributes_of(each)) for each in owners]
        # Samples that a receiver cannot tell apart must be one.
        one_with = {each: number for number, each in enumerate(attributes)}
        owner = np.array([one_with[each] for each in attributes], np.int64)[context_of_row]
        scope = np.array(scopes, np.int64)[context_of_row]
        stack = self._dictionary.stacks(profile, costs)
        first, sample_of_row = distinct(scope, owner, stack)
        values = sum_by(sample_of_row, costs.values, len(first))
        of_scopes = rows_by(scope[first])
        for measure, column in zip(selection.measures, values.T, strict=True):
            for number, samples in of_scopes.items():
                if not len(samples := samples[column[samples] != 0]):
                    continue
                add, rows = self._profile(number, selection, measure).samples.add, first[samples]
                for its_stack, its_owner, value in zip(
                    stack[rows].tolist(),
                    owner[rows].tolist(),
                    column[samples].tolist(),
                    strict=True,
                ):
                    add(
                        stack_index=its_stack,
                        attribute_indices=attributes[its_owner],
                        values=[value],
                    )

    def finish(self, profile: ProfileData) -> ExportProfilesServiceRequest:
        if not self._scopes:
            self._scope_number(profile, profile.run.host or "", {})
        # An id from the content lets a receiver notice a profile that comes twice.
        whole = hashlib.sha256(self._request.SerializeToString()).digest()
        profiles = (each for scope in self._scopes for each in scope.profiles)
        for number, each in enumerate(profiles):
            each.profile_id = hashlib.sha256(b"%s%d" % (whole, number)).digest()[:_PROFILE_ID_BYTES]
        return self._request

    def _scope_number(self, profile: ProfileData, host: str, labels: dict[str, str]) -> int:
        """There is a resource, with one scope, for each service on each host."""
        service = labels.get(_SERVICE_LABEL) or _unnamed_service(profile)
        # `recognises` relies on the first.
        resource = {"service.name": service, "host.name": labels.get(_HOST_LABEL) or host}
        resource |= self._given
        key = resource["service.name"], resource["host.name"]
        if key not in self._scope_numbers:
            message = self._request.resource_profiles.add()
            for name, value in resource.items():
                if value:
                    message.resource.attributes.add(key=name, value=any_value(value))
            self._scope_numbers[key] = len(self._scopes)
            self._scopes.append(
                message.scope_profiles.add(scope={"name": _SCOPE, "version": own_version()})
            )
        return self._scope_numbers[key]

    def _profile(self, scope: int, selection: Selection, measure: Measure) -> Profile:
        text = self._dictionary.text
        profile: Profile = self._scopes[scope].profiles.add(
            time_unix_nano=self._coverage.began_at, duration_nano=self._coverage.length
        )
        profile.sample_type.type_strindex = text(sample_type(selection.method, measure))
        profile.sample_type.unit_strindex = text(measure.unit.value)
        if period := _period_of(selection, measure):
            profile.period_type.type_strindex = text(period.name)
            profile.period_type.unit_strindex = text(period.unit.value)
            profile.period = period.length
        return profile


@cache
def own_version() -> str:
    return version("cutaway")


def _measures_of(selection: Selection) -> list[Measure]:
    """Pyroscope multiplies samples by the period, and would count that beside the time."""
    has_time = any(each.name == "time" for each in selection.measures)
    return [each for each in selection.measures if not (has_time and each.name == SAMPLES.name)]


def _period_of(selection: Selection, measure: Measure) -> _Period | None:
    method, run, events = selection.method, selection.recorded.run, selection.recorded.events
    if method.is_sampled and measure.event:
        periods = set(events.period[events.name == measure.event].tolist())
        length = periods.pop() if len(periods) == 1 else 0
        return _Period(measure.event, Unit.COUNT, length) if length > 0 else None
    if method.is_sampled and run.period:
        return _Period(method.name, Unit.NANOSECONDS, run.period)
    if "sample-bytes" in method.options and run.sample_bytes:
        return _Period("space", Unit.BYTES, run.sample_bytes)
    return None


def _unnamed_service(profile: ProfileData) -> str:
    """OpenTelemetry prescribes this name."""
    program = storable(os.path.basename(profile.run.command[0])) if profile.run.command else ""
    return f"unknown_service:{program}" if program else "unknown_service"


def _attributes_of(owner: Owner) -> dict[str, Value]:
    labels = {k: v for k, v in owner.labels.items() if k not in (_HOST_LABEL, _SERVICE_LABEL)}
    return {
        "process.pid": owner.pid,
        "process.title": owner.process,
        "thread.id": owner.tid,
        "thread.name": owner.thread,
        "task.name": owner.task,
        "span.name": owner.span,
        **labels,
    }
