"""Wherever a recording's events are, and however its stacks are numbered, the views agree."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from cutaway.loading import open_profile
from cutaway.model.columnar import lookup
from cutaway.model.profile import EVENT_TABLES, Stacks
from cutaway.model.scan import Scan
from cutaway.query.query import Query
from cutaway.store import archive
from cutaway.store.memory import MemoryStore
from cutaway.store.parts import PartsStore, write_part
from cutaway.views.engine import Views
from cutaway.views.registry import VIEWS

FROZEN = sorted((ROOT / "tests/recordings").glob("v1-*.cutaway"))
frozen = pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)


def events_of(profile):
    return {
        name: table.of(**profile.store.rows(Scan(name)))
        for name, table in EVENT_TABLES.items()
        if profile.store.size(name)
    }


def in_parts(profile, folder):
    folder.mkdir()
    parts = {}
    for name, table in events_of(profile).items():
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
            parts.setdefault(name, []).append(path := folder / f"{name}{number}")
            write_part(table.take(rows), path)
    return replace(profile, store=PartsStore(parts))


def everything_shown(profile):
    views, shown = Views(profile), {}
    for method in profile.run.methods:
        for name, view in VIEWS.items():
            if view.method in (None, method) and name not in (
                "source",
                "caller-callee",
            ):
                table = views.table(Query(name, method))
                shown[method, name] = (
                    sorted(map(repr, table.rows)),
                    table.warnings,
                    [each.text for each in table.findings],
                )
    return shown


@frozen
def test_parts_are_copied_and_give_the_same_views(path, tmp_path, monkeypatch):
    profile = open_profile(path)
    sliced, expected = in_parts(profile, tmp_path / "it's[a]=*"), everything_shown(profile)
    archive.save(sliced, tmp_path / "saved")
    table = profile.methods[0].table
    with zipfile.ZipFile(tmp_path / "saved") as saved:
        assert saved.read(f"{table}/000001.parquet") == (
            sliced.store.parts(table, tmp_path)[1].read_bytes()
        )
    assert everything_shown(open_profile(tmp_path / "saved")) == expected
    monkeypatch.setattr(archive, "FEW_ROWS", 0)
    assert everything_shown(open_profile(tmp_path / "saved")) == expected


@frozen
def test_stacks_may_come_in_any_order_and_twice(path, tmp_path):
    profile, chance = open_profile(path), np.random.default_rng(1)
    count = len(profile.stacks)
    place = chance.permutation(2 * count)

    def either_copy(stack):
        return lookup(
            place, np.where(stack < 0, stack, stack + count * chance.integers(2, size=len(stack)))
        )

    stacks = Stacks.of(
        parent=either_copy(np.tile(profile.stacks.parent, 2)),
        frame=np.tile(profile.stacks.frame, 2),
    ).take(np.argsort(place))
    events = events_of(profile)
    for table in events.values():
        for name in table.columns().keys() & {"stack", "holder_stack"}:
            table.columns()[name][:] = either_copy(table.columns()[name])
    archive.save(replace(profile, stacks=stacks, store=MemoryStore(events)), tmp_path / "saved")
    assert everything_shown(open_profile(tmp_path / "saved")) == everything_shown(profile)
