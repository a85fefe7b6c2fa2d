import json
from collections import Counter
from random import Random

import pytest
from support import Recording

NODES = [
    {"id": 1, "callFrame": {"functionName": "(root)"}},
    {"id": 2, "callFrame": {"functionName": "main"}, "parent": 1},
]


def opened(tmp_path, content):
    (path := tmp_path / "trace.json").write_text(json.dumps(content))
    return Recording(path)


def opening(time, key="0x1"):
    data = {"startTime": time}
    return {"name": "Profile", "ph": "P", "id": key, "ts": time, "args": {"data": data}}


def chunk(time, nodes, samples, key="0x1"):
    data = {"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": [10] * len(samples)}
    return {"name": "ProfileChunk", "ph": "P", "id": key, "ts": time, "args": {"data": data}}


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_lasts_until_the_next_of_its_thread(tmp_path, seed):
    random = Random(seed)
    spelled = random.choice([int, str, float])
    frames, paths = {}, {}
    for key in range(8):
        parent = random.choice([None, *paths])
        paths[key] = (*paths.get(parent, ()), f"f{key}")
        frames[key] = {"name": f"f{key}" + random.choice(["", "(http://host:80/a.js:3:1)"])}
        frames[key] |= {} if parent is None else {"parent": spelled(parent)}
    samples, truth = [], Counter()
    for tid in (1, 2):
        time = 0
        for step in [*random.choices(range(1, 99), k=9), 0]:
            leaf = random.choice(list(paths))
            samples.append(
                {"ts": spelled(time), "pid": 1, "tid": spelled(tid), "sf": spelled(leaf)}
            )
            truth[paths[leaf]] += step * 1000
            time += step
    random.shuffle(samples)
    recording = opened(tmp_path, {"traceEvents": [], "samples": samples, "stackFrames": frames})
    assert recording.stacks("time") == +truth
    assert {row["thread_id"] for row in recording.rows("threads")} == {1, 2}


@pytest.mark.parametrize("earlier", ["0x0", "0x1"])
def test_chunks_of_an_earlier_profile_are_left_out(tmp_path, earlier):
    events = [chunk(5, [], [2, 9], earlier), opening(100), chunk(200, NODES, [2, 2, 2])]
    recording = opened(tmp_path, events)
    assert recording.stacks("time") == {("main",): 20_000}
    assert "left out: 2" in recording.warnings


def test_absent_nodes_keep_their_time(tmp_path):
    orphan = {"id": 8, "callFrame": {"functionName": "orphan"}, "parent": 7}
    empty = {"name": "ProfileChunk", "ph": "P", "id": "0x1", "ts": 99, "args": {}}
    recording = opened(tmp_path, [opening(0), chunk(50, [*NODES, orphan], [5, 8, 2, 2]), empty])
    stacks = [("[unknown]",), ("[unknown]", "orphan"), ("main",)]
    assert recording.stacks("time") == dict.fromkeys(stacks, 10_000)
    assert "does not hold" in recording.warnings


def test_metadata_may_come_first_and_look_like_another_format(tmp_path):
    metadata = {"profiles": [], "nodes": [], "sourceMaps": "x" * 200_000}
    events = [opening(0), chunk(50, NODES, [2, 2])]
    recording = opened(tmp_path, {"metadata": metadata, "traceEvents": events})
    assert recording.stacks("time") == {("main",): 10_000}
