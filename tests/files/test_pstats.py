import marshal
from contextlib import suppress
from random import Random

import pytest
from support import PYTHONS, Recording

from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError

PROGRAM = """
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def constants(x):
    return (y for y in x), 1j, -10**40, ..., b"", x in {1, 2}, x[1:2], lambda: (1, (2.5,))
fib(10)
"""


@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_the_profile_module(shop, python):
    shop.run(python, "-Wignore", "-m", "profile", "-o", "out", shop.write("app.py", PROGRAM))
    recording = Recording(shop.folder / "out")
    assert recording.function("fib")["calls"] == 177
    assert recording.function("exec")["module_name"] == "[built-in]"


def test_damaged_code_is_read_or_refused(tmp_path):
    random = Random(0)
    whole = marshal.dumps({("profile", 0, compile(PROGRAM, "app", "exec")): (1, 1, 0.5, 0.5, {})})
    (path := tmp_path / "out").write_bytes(whole)
    assert Recording(path).table("functions").totals["elapsed_time"] == 500_000_000
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[random.randrange(len(whole))] = random.randrange(256)
        path.write_bytes(damaged)
        with suppress(CutawayError):
            open_profile(path)


def test_pyinstrument_has_times_and_no_calls(tmp_path):
    main, fib = ("a.py", 1, "main"), ("a.py", 5, "fib")
    entries = {
        main: (-1, -1, 1.0, 3.0, {}),
        fib: (-1, -1, 2.0, 2.0, {main: (-1, -1, 0.5, 2.0), fib: (-1, -1, 1.5, 9.0)}),
    }
    (path := tmp_path / "out").write_bytes(marshal.dumps(entries))
    recording = Recording(path)
    assert recording.profile.run.methods == ["cpu"]
    assert (recording.seconds_in("main"), recording.seconds_in("fib")) == (3, 2)
    rows = recording.rows("caller-callee", function="fib")
    assert {row["inclusive_time"] for row in rows} == {2 * 10**9, None}
