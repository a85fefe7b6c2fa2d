import io
import os
import re
import sys
from collections import Counter
from dataclasses import replace

import pytest
from otlp_receiver import Message
from support import ROOT, Recording

from cutaway.exports import otlp
from cutaway.exports.naming import sample_type
from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError
from cutaway.query.filters import Filters
from cutaway.query.query import Query
from cutaway.store.merge import merge
from cutaway.views.engine import Views

RECORDINGS = ROOT / "tests/recordings"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


def exported(profile, **asked):
    file, selection = io.BytesIO(), Views(profile).selection(Query(**asked))
    otlp.write(selection, file)
    return Message(file.getvalue()), selection.warnings


def totals_in_views(profile, **asked):
    totals = Counter()
    for method in profile.methods:
        selection = Views(profile).selection(Query(method=method.name, **asked))
        for measure, total in zip(selection.measures, selection.totals.tolist(), strict=True):
            totals[sample_type(method, measure)] = total
    del totals["samples"]
    return +totals


@pytest.mark.parametrize("name", ["v1-cpu", "v2-calls", "v2-wall-contention-memory"])
def test_every_method_and_measure_keeps_its_total(name):
    profile = open_profile(RECORDINGS / f"{name}.cutaway")
    message, _ = exported(profile, frames="all")
    assert message.totals() == totals_in_views(profile, frames="all")
    assert len(message.totals()) >= len(profile.methods)
    for each in message.profiles.values():
        assert each.time_unix_nano == round(profile.run.started_at * 1e9)
        assert each.duration_nano == profile.run.wall_time


def test_filters_choose_methods_and_times():
    profile = open_profile(RECORDINGS / "v2-wall-contention-memory.cutaway")
    assert set(exported(profile, method="contention")[0].profiles) == {"delay", "contentions"}
    everything, warnings = exported(profile, filters=Filters(waits="all"))
    assert {"wall", "delay", "alloc_space"} <= set(everything.profiles)
    assert not any("left out" in each for each in warnings)
    late = Filters(start=0.01)
    message, _ = exported(profile, filters=late)
    assert message.totals() == totals_in_views(profile, filters=late)
    wall = message.profiles["wall"]
    assert wall.time_unix_nano == round(profile.run.started_at * 1e9) + 10**7
    assert wall.duration_nano == profile.run.wall_time - 10**7
    nothing, _ = exported(profile, method="wall", filters=Filters(start=1000))
    assert (nothing.profiles, len(nothing.resources)) == ({}, 1)


def test_a_resource_for_each_host(monkeypatch):
    profiles = [open_profile(RECORDINGS / "v2-cpu.cutaway") for _ in range(3)]
    for profile, host in zip(profiles, "aba", strict=True):
        profile.processes.host[:] = host
    one = totals_in_views(profiles[0])["cpu"]
    message, _ = exported(merge(profiles))
    assert message.totals(lambda each: each.resource["host.name"]) == {"a": 2 * one, "b": one}
    monkeypatch.setenv(
        "OTEL_RESOURCE_ATTRIBUTES", "host.name=c, team = a%2Cb=%C3%BC,service.name=x"
    )
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    message, _ = exported(merge(profiles))
    assert message.resources == [{"service.name": "shop", "host.name": "c", "team": "a,b=ü"}]
    assert message.totals() == {"cpu": 3 * one}


def test_another_tools_file(shop):
    profile = shop.folded("main;名前;名前 3\nmain 2\n").profile
    message, _ = exported(profile)
    assert message.totals(lambda each: (each.type, *each.stack)) == {
        ("samples", "main", "名前", "名前"): 3,
        ("samples", "main"): 2,
    }
    assert message.resources == [{"service.name": "unknown_service"}]
    assert message.profiles["samples"].time_unix_nano == 0
    with pytest.raises(CutawayError, match="no stacks"):
        exported(replace(profile, run=replace(profile.run, has_stacks=False)))


def test_a_program_with_native_code_spans_and_labels(shop):
    library = shop.compile(
        """
        static inline __attribute__((always_inline)) void inner(void) { burn(0.15); }
        KEEP void outer(void) { inner(); }
        """,
        "-shared",
        "-fPIC",
        "-Wl,--build-id=0x0123456789abcdef",
    )
    script = shop.script(f"""
        import ctypes, os, threading, cutaway
        def work():
            with cutaway.span("checkout"), cutaway.label(customer="ann"):
                ctypes.CDLL({str(library)!r}).outer()
        thread = threading.Thread(target=work, name="worker")
        thread.start(), thread.join()
        print([os.getpid(), thread.native_id])
    """)
    labels = "--label service=shop --label host=web-1 --label version=41"
    recording = shop.record(sys.executable, script, "--password", "hunter2", options=labels)
    assert shop.cutaway("export", recording.path, "--to", "otlp", "-o", "out").returncode == 0
    content = (shop.folder / "out").read_bytes()
    message = Message(content)
    assert b"hunter2" not in content
    assert {"service.name": "shop", "host.name": "web-1"} in message.resources
    stacks = message.totals(lambda each: tuple(name.rpartition(".")[2] for name in each.stack))
    assert stacks == Recording(recording.path).stacks("time")
    assert message.profiles["cpu"].period == 10**6
    assert message.inlined >= {("inner", "outer")}
    assert (message.frame_types["outer"], message.frame_types["app.work"]) == ("native", "cpython")
    assert message.mappings[str(library)]["process.executable.build_id.gnu"] == "0123456789abcdef"
    attributes = next(each.attributes for each in message.samples if "outer" in each.stack)
    assert attributes.pop("process.title")
    assert attributes == {
        "process.pid": recording.printed[0],
        "thread.id": recording.printed[1],
        "thread.name": "worker",
        "span.name": "checkout",
        "customer": "ann",
        "version": "41",
    }
    # A large one has no NUL in the part by which a file is known.
    for start in (content, re.sub(rb"\0", b"\1", content)):
        (shop.folder / "out").write_bytes(start)
        with pytest.raises(CutawayError, match="is an OTLP message, which Cutaway does not read"):
            open_profile(shop.folder / "out")
