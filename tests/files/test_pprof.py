import re
from collections import Counter
from random import Random

import pytest
from support import Recording, needs

from cutaway.formats.pprof_schema import ProfileMessage
from cutaway.model.errors import CutawayError

NAMES = ["main", "work", "malloc", "mallocate", "tc_new", "tc_kept", "operator new(int)", "brk"]
DROP, KEEP = "malloc|tc_.*|operator new", "tc_kept"


def saved(folder, stacks, drop=DROP, keep=KEEP):
    """A stack is its locations, and each of those its inlined functions, outermost first."""
    texts = ["", "samples", "count", drop, keep, *NAMES]
    message = ProfileMessage(string_table=map(str.encode, texts), drop_frames=3, keep_frames=4)
    message.sample_type.add(type=1, unit=2)
    for name in NAMES:
        message.function.add(id=texts.index(name), name=texts.index(name))
    for stack in stacks:
        ids = []
        for names in reversed(stack):
            ids.append(len(message.location) + 1)
            lines = [{"function_id": texts.index(name)} for name in reversed(names)]
            message.location.add(id=ids[-1], line=lines)
        message.sample.add(location_id=ids, value=[1])
    (path := folder / "profile.pb").write_bytes(message.SerializeToString())
    return Recording(path)


@pytest.mark.parametrize(
    ("stack", "kept"),
    [
        ([["main"], ["malloc"], ["brk"]], ("main",)),
        ([["main"], ["mallocate"], ["tc_kept"], ["tc_new"]], ("main", "mallocate", "tc_kept")),
        ([["main"], ["work", "operator new(int)", "brk"], ["brk"]], ("main", "work")),
        ([["malloc"], ["work"], ["malloc"]], ("malloc", "work")),
    ],
)
def test_dropped_frames_fall_to_their_caller(tmp_path, stack, kept):
    assert saved(tmp_path, [stack]).stacks() == {kept: 1}


def test_a_bad_pattern_is_named(tmp_path):
    with pytest.raises(CutawayError, match="drop_frames"):
        saved(tmp_path, [[["main"]]], drop="(").stacks()


@needs("go")
def test_pprof_itself_drops_the_same(shop):
    random = Random(1)
    stacks = [
        [random.choices(NAMES, k=random.randint(1, 2)) for _ in range(random.randint(1, 4))]
        for _ in range(200)
    ]
    recording = saved(shop.folder, stacks)
    top = ["go", "tool", "pprof", "-top", "-symbolize=none", "-nodefraction=0", recording.path]
    rows = re.findall(r"(?m)^ +(\d+) .*% +(\S.*?)(?: \(.*inline\))?$", shop.run(*top).stdout)
    ours = {row["function_name"]: row["exclusive_samples"] for row in recording.rows("functions")}
    assert +Counter(ours) == +Counter({name: int(count) for count, name in rows})
