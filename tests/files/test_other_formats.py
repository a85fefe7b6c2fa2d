import gzip
import json
import marshal
import pstats
import sys
import zipfile

import pytest
from support import Recording, by_the_clock, needs, unavailable

from cutaway.loading import open_profile, open_profiles
from cutaway.model.errors import CutawayError

SPEEDSCOPE = {
    "shared": {"frames": [{"name": "main"}, {"name": "a", "file": "a.py", "line": 3}]},
    "profiles": [
        {
            "type": "evented",
            "unit": "milliseconds",
            "endValue": 9,
            "events": [
                {"type": kind, "frame": frame, "at": at}
                for kind, frame, at in (("O", 0, 0), ("O", 1, 2), ("C", 1, 7), ("C", 0, 9))
            ],
        }
    ],
}
CPUPROFILE = {
    "nodes": [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": {"functionName": "main"}, "children": [3]},
        {"id": 3, "callFrame": {"functionName": "a"}},
    ],
    "startTime": 0,
    "endTime": 9000,
    "samples": [2, 3, 2],
    "timeDeltas": [0, 2000, 5000],
}
TRACE = [
    {"ph": "B", "name": "main", "ts": 0, "pid": 1, "tid": 1},
    {"ph": "X", "name": "a", "ts": 2000, "dur": 5000, "pid": 1, "tid": 1},
    {"ph": "E", "ts": 9000, "pid": 1, "tid": 1},
]
WITH_STACKS = {
    "speedscope": (json.dumps(SPEEDSCOPE), "time"),
    "cpuprofile": (json.dumps(CPUPROFILE), "time"),
    "trace": (json.dumps({"traceEvents": TRACE}), "elapsed_time"),
    "unclosed trace": (json.dumps(TRACE)[:-1] + ",\n", "elapsed_time"),
    "vtune": (
        "Function Stack,CPU Time:Self,Module\nTotal,0.0,\n main,0.004,m\n  a,0.005,m\n",
        "time",
    ),
    "visual studio": (
        "Level;Function Name;Number of Calls;Elapsed Exclusive Time\n"
        '0;"p.exe";0;0,00\n1;"main";1;4,00\n2;"a";1;4,50\n2;"a";1;0,50\n',
        "elapsed_time",
    ),
}
CALLGRIND = """
events: Ir
fl=a.c
fn=(1) main
3 20
cfn=(2) even
calls=1 8
+1 300
fn=(2)
8 100
cfn=(3) odd
calls=5 12
9 900
fn=(3)
12 200
cfn=(2)
calls=4 8
13 700
totals: 320
"""


@pytest.mark.parametrize("saved", ["plain", "windows", "gzip"])
@pytest.mark.parametrize(("text", "measure"), WITH_STACKS.values(), ids=WITH_STACKS)
def test_formats_with_stacks(tmp_path, text, measure, saved):
    windows = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    content = {"plain": text.encode(), "windows": windows, "gzip": gzip.compress(text.encode())}
    (path := tmp_path / "profile").write_bytes(content[saved])
    assert Recording(path).stacks(measure) == {("main",): 4_000_000, ("main", "a"): 5_000_000}


def test_callgrind_counts_a_cycle_once_and_invents_no_stacks(shop):
    recording = Recording(shop.write("out", CALLGRIND))
    rows = {row["function_name"]: row for row in recording.rows("functions")}
    assert {
        name: (row["inclusive_ir_events"], row["exclusive_ir_events"], row["calls"])
        for name, row in rows.items()
    } == {"main": (320, 20, 0), "even": (300, 100, 5), "odd": (None, 200, 5)}
    assert [row["inclusive_ir_events"] for row in recording.rows("modules", depth=1)] == [None]
    assert [row["line_number"] for row in recording.rows("lines")] == [12, 8, 3]
    assert "no stacks" in shop.refusal("report", "out", "--view", "call-tree")
    assert "no stacks" in shop.refusal("export", "out", "--to", "folded", "-o", "x")
    assert "have stacks" in shop.refusal("report", "out", shop.write("folded", "a;b 1"))


def test_pstats_agrees_with_its_own_module(shop):
    # In pytest's process, finalizers and other threads would add calls.
    program = """
        import cProfile
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        with cProfile.Profile() as profiler: fib(12)
        profiler.dump_stats("out")
    """
    shop.run(sys.executable, shop.write("app.py", program))
    path = shop.folder / "out"
    stats = pstats.Stats(str(path)).stats
    _, calls, own, whole, _ = next(value for key, value in stats.items() if key[2] == "fib")
    rows = Recording(path).rows("caller-callee", function="fib")
    assert [(row["type"], row["calls"]) for row in rows] == [(1, 464), (0, calls), (2, 464)]
    assert rows[1]["exclusive_elapsed_time"] == round(own * 1e9)
    assert rows[1]["inclusive_elapsed_time"] == round(whole * 1e9)
    assert rows[1]["max_inclusive_elapsed_time"] is None


@needs("perf")
def test_perf_data(shop):
    program = shop.compile("int main(void) { burn(0.3); }")
    if shop.run("perf", "record", "-e", "cpu-clock:u", "-o", "data", program).returncode:
        unavailable("leave to record with perf")
    with by_the_clock():
        assert Recording(shop.folder / "data").function("burn")["exclusive_time_pct"] > 80
    (shop.folder / "cut").write_bytes((shop.folder / "data").read_bytes()[:300])
    assert "perf.data" in shop.refusal("report", "cut")


def test_merged_files_keep_their_processes_apart(shop):
    one, two, link = shop.write("one", "a;b 3"), shop.write("two", "a;c 4"), shop.folder / "link"
    link.symlink_to(one)
    profile = open_profiles([one, two, one, link])  # Each counts once, however it is named.
    recording = Recording(None)
    recording.profile = profile
    assert [(r["process_name"], r["inclusive_samples"]) for r in recording.rows("processes")] == [
        ("two", 4),
        ("one", 3),
    ]
    assert recording.function("a")["inclusive_samples"] == 7


CYCLIC = CPUPROFILE | {"nodes": [{"id": 2, "children": [3]}, {"id": 3, "children": [2]}]}
BAD = {
    "cut short": lambda: json.dumps(CPUPROFILE).encode()[:-20],
    "cut short or damaged": lambda: gzip.compress(b"a;b 1\n" * 100)[:-9],
    "do not add up": lambda: CALLGRIND.replace("12 200", "").encode(),
    "its own caller": lambda: json.dumps(CYCLIC).encode(),
    "nested": lambda: b'{"nodes":' + b"[" * 1_000_000,
    "200 times": lambda: gzip.compress(bytes(100 << 20)),
    "100,000 frames": lambda: b"a;" * 100_001 + b"a 1",
    "negative": lambda: json.dumps(SPEEDSCOPE).replace('"at": 7', '"at": 1').encode(),
    "missing or of the wrong kind": lambda: b'{"profiles": [1], "shared": {}}',
    "names and numbers": lambda: marshal.dumps({("a", 1, "b"): [1]}),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files_are_refused_with_their_cause(tmp_path, cause):
    (path := tmp_path / "bad").write_bytes(BAD[cause]())
    with pytest.raises(CutawayError, match=cause):
        open_profile(path)


def test_a_recording_that_is_a_bomb_is_refused_in_little_memory(shop):
    with zipfile.ZipFile(shop.folder / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", b" " * (200 << 20))
    # A new process, since the peak would otherwise start at this one's.
    measure = (
        "import subprocess, sys, resource; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    result = shop.run(
        sys.executable, "-c", measure, sys.executable, "-m", "cutaway", "report", "bomb"
    )
    assert "too many times its size" in result.stderr
    assert int(result.stdout) < 150_000
