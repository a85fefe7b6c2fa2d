import random
import sys

import pytest

from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError
from cutaway.query.query import Query
from cutaway.spool.header import Header
from cutaway.spool.session import Session
from cutaway.views.engine import build_view

LEAVE_A_SPOOL = """
import sys
from cutaway.recorder.launch import Launch
from cutaway.recorder.settings import Settings, parse_methods
recorder = Launch(["./prog"], Settings(parse_methods(sys.argv[1])))
recorder.wait(), recorder.stop_recording()
open("unfinished", "wb").write(recorder.session.to_bytes())
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("methods", ["cpu,contention,memory", "calls"])
def test_a_damaged_spool_is_read_or_refused(shop, methods):
    """A program with a wild pointer can write into its own spool."""
    source = 'int main() { free(strdup("a")); burn(0.01); if (fork()) wait(0); }'
    shop.compile(source, "-finstrument-functions")
    shop.run(sys.executable, "-c", LEAVE_A_SPOOL, methods, env={"TMPDIR": shop.folder})
    path = Session.from_bytes((shop.folder / "unfinished").read_bytes()).spool_path
    with open(path, "rb") as file:
        whole = file.read(Header.read(file.fileno()).used)
    chance, used, read = random.Random(1), [at for at, byte in enumerate(whole) if byte], 0
    for _ in range(15):
        damaged = bytearray(whole)
        damaged[chance.choice(used)] = chance.randrange(256)
        with open(path, "wb") as file:
            file.write(damaged)
        try:
            profile = open_profile(shop.folder / "unfinished")
        except CutawayError:
            continue
        read += all(build_view(profile, Query(method=m)).totals for m in profile.run.methods)
    assert read
