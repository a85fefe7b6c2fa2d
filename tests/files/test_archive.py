import json
import random
import sys
import time
import zipfile

import duckdb
import numpy as np
import pytest
from support import ROOT, Recording

from cutaway.fleet import schema
from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError
from cutaway.model.profile import TABLE_TYPES
from cutaway.store.archive import save
from cutaway.store.upgrades import FORMAT_VERSION

FROZEN = sorted((ROOT / "tests/recordings").glob("*.cutaway"))
STORES = sorted((ROOT / "tests/recordings").glob("*.store"))


@pytest.mark.parametrize("path", FROZEN + STORES, ids=lambda path: path.stem)
def test_a_frozen_recording_opens_whole(path):
    recording = Recording(path)
    for view in json.loads(path.with_suffix(".json").read_text()):
        table = recording.table(**view["query"])
        assert table.totals.items() >= view["totals"].items()
        assert table.rows == view["rows"]


def test_the_current_version_is_frozen():
    assert any(path.stem.startswith(f"v{FORMAT_VERSION}-") for path in FROZEN)
    assert any(path.stem.startswith(f"v{schema.VERSION}-") for path in STORES)


def test_saving_loses_nothing(tmp_path):
    profile = open_profile(FROZEN[0])
    save(profile, tmp_path / "copy")
    copy = open_profile(tmp_path / "copy")
    assert copy.run == profile.run
    for name, table in profile.tables().items():
        for column, values in table.columns().items():
            assert np.array_equal(copy.tables()[name].columns()[column], values), (name, column)


def test_other_tools_can_read_the_tables(tmp_path):
    zipfile.ZipFile(FROZEN[0]).extractall(tmp_path)
    stacks = duckdb.read_parquet(str(tmp_path / "stacks.parquet"))
    assert len(stacks) == len(open_profile(FROZEN[0]).stacks)


def test_every_column_is_documented():
    page = (ROOT / "docs/file-format.md").read_text()
    for name, table in TABLE_TYPES.items():
        section = page.partition(f"### {name}\n")[2].partition("\n#")[0]
        assert [c.name for c in table.schema() if f"`{c.name}`" not in section] == [], name


def test_embedded_sources_travel(shop, monkeypatch):
    script = shop.script("burn(0.1)")
    plain = shop.record(sys.executable, script)
    embedded = shop.record(sys.executable, script, options="--embed-sources", output="b.cutaway")
    script.unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(shop.folder / "elsewhere"))
    assert embedded.rows("source", function="burn")[0]["source_text"] == "def burn(seconds):"
    assert "--embed-sources" in " ".join(plain.table("source", function="burn").warnings)


@pytest.mark.parametrize("seed", range(20))
def test_damage_is_refused_or_harmless(tmp_path, seed):
    chance, content = random.Random(seed), bytearray(FROZEN[0].read_bytes())
    if seed % 2:
        del content[chance.randrange(len(content)) :]
    else:
        content[chance.randrange(len(content))] ^= 0x55
    (path := tmp_path / "damaged").write_bytes(content)
    try:
        outcome = Recording(path).rows("functions") == Recording(FROZEN[0]).rows("functions")
    except CutawayError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


def test_foreign_and_future_files_get_one_line(shop):
    with zipfile.ZipFile(shop.folder / "future", "w") as archive:
        archive.writestr("manifest.json", '{"format": "cutaway", "version": 999}')
    assert "upgrade Cutaway" in shop.refusal("report", "future")
    assert "is a program" in shop.refusal("report", "/bin/sh")
    assert "not a profile" in shop.refusal("report", shop.write("notes", "Some notes."))
    assert "empty" in shop.refusal("report", shop.write("empty", ""))


def test_what_is_older_than_the_port_to_arm_is_from_x86_64():
    for path in [each for each in FROZEN + STORES if each.stem.startswith("v1-")]:
        assert open_profile(path).run.architectures == ["x86_64"], path


def test_a_machine_whose_clock_says_1970_can_save(tmp_path, monkeypatch):
    profile = open_profile(FROZEN[0])
    with monkeypatch.context() as patch:
        patch.setattr(time, "localtime", lambda *_: time.gmtime(0))
        save(profile, tmp_path / "copy")
    assert open_profile(tmp_path / "copy").run == profile.run
