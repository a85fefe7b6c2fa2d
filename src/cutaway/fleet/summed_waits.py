"""Contention in a store: a slice's sums, and the rows of the locks that they refer to."""

import json
from dataclasses import replace

import numpy as np

from cutaway.fleet.schema import RowKind, Rows, details_of
from cutaway.methods.contention.summing import summed_events
from cutaway.model.columnar import NONE, Array, Table, lookup
from cutaway.model.profile import Holds, ProfileData, Resources, Sources, Waits
from cutaway.model.scan import Scan
from cutaway.model.time_slice import TimeSlice
from cutaway.store.keys import chained, of_texts


def sum_waits(piece: TimeSlice) -> dict[str, Table]:
    """Locks with one name and place become one."""
    profile = piece.profile
    waits, holds = (
        table.of(**profile.store.rows(Scan(name)))
        for name, table in (("waits", Waits), ("holds", Holds))
    )
    assert isinstance(waits, Waits)
    _, first, new = np.unique(resource_keys(profile), return_index=True, return_inverse=True)
    for each in (waits, holds):
        each.resource[:] = new[each.resource]
    # Short-lived threads that share a row did not wait for themselves.
    is_folded = (waits.holder == waits.thread) & (profile.threads.tid[waits.thread] == NONE)
    waits.holder[is_folded] = NONE
    profile = replace(profile, resources=profile.resources.take(first))
    return {"resources": profile.resources} | summed_events(profile, waits, holds, piece.begin)


def deadlocked_threads(profile: ProfileData) -> Array:
    waits = Scan("waits").where("deadlocked_time IS NOT NULL")
    return np.isin(
        np.arange(len(profile.threads)), profile.store.group(waits, ["thread"])["thread"]
    )


def resource_keys(profile: ProfileData) -> Array:
    """Without the source's digest, so that a lock outlasts an edit further down."""
    table = profile.resources
    path = lookup(profile.sources.path, table.source)
    return chained(of_texts(table.name, table.kind, path), table.line) ^ table.is_sampled


def resource_rows(profile: ProfileData) -> Rows:
    table, sources = profile.resources, profile.sources
    facts = zip(table.kind, lookup(sources.digest, table.source), table.is_sampled, strict=True)
    return Rows.of_kind(
        RowKind.RESOURCE,
        resource=resource_keys(profile),
        name=table.name,
        path=lookup(sources.path, table.source),
        line=table.line,
        details=[
            details_of(kind=kind, digest=digest, is_sampled=bool(is_sampled) or None)
            for kind, digest, is_sampled in facts
        ],
    )


def resources_of(rows: Rows, sources: Sources) -> dict[str, Table]:
    """As arguments for ProfileData. A lock may be made in a file that no stack has."""
    ids = {each: row for row, each in enumerate(zip(sources.path, sources.digest, strict=True))}
    details, source, added = list(map(json.loads, rows.details)), [], list[dict[str, str]]()
    for path, facts in zip(rows.path, details, strict=True):
        if path and (path, facts.get("digest")) not in ids:
            ids[path, facts.get("digest")] = len(sources) + len(added)
            added.append({"path": path, "digest": facts.get("digest")})
        source.append(ids.get((path, facts.get("digest")), NONE))
    kind = [facts["kind"] for facts in details]
    is_sampled = [bool(facts.get("is_sampled")) for facts in details]
    return {
        "resources": Resources.of(
            name=rows.name, kind=kind, source=source, line=rows.line, is_sampled=is_sampled
        ),
        "sources": Sources.concatenate([sources, Sources.from_rows(added)]),
    }
