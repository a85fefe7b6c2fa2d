from random import Random

import pytest
from support import Recording

from cutaway.model.errors import CutawayError

CLEAN = "main;a b;c 4\nmain;d 1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "# a title\n\n" + CLEAN + "\n\n",
        "main;a b;c\t3.0 \nmain;d 1\nmain; a b ;c 1",
    ],
)
def test_files_as_people_save_them(shop, text):
    assert shop.folded(text).stacks() == {("main", "a b", "c"): 4, ("main", "d"): 1}


def test_places_become_lines(shop):
    row = shop.folded("run (jobs/app.py:12) 2\n").rows("lines")[0]
    assert (row["module_name"], row["function_name"], row["line_number"]) == ("app", "run", 12)


@pytest.mark.parametrize("line", ["main;b", "main;b -1", "main;b 1,5"])
def test_a_bad_line_is_named(shop, line):
    with pytest.raises(CutawayError, match="line 3"):
        shop.folded(f"{CLEAN}{line}\n").rows("functions")


def test_what_python_samplers_write(shop):
    recording = shop.folded(
        "main (app.py:3);work (app.py:7) 4\n 2\napp.py:main:3;app.py:work:8 1\n"
    )
    assert recording.stacks() == {("main", "work"): 5, ("[unknown]",): 2}
    assert [row["line_number"] for row in recording.rows("lines")] == [7, None, 8]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_as_powershell_saves_it(tmp_path, encoding):
    mark = "\ufeff" * encoding.endswith("be")
    (path := tmp_path / "stacks").write_bytes((mark + CLEAN).encode(encoding))
    assert Recording(path).stacks() == {("main", "a b", "c"): 4, ("main", "d"): 1}


@pytest.mark.parametrize("stack", ["Thread 12 name: pool;run", "main", "a;b"])
def test_short_stacks_are_not_taken_for_perf_script(shop, stack):
    assert shop.folded(f"{stack} 12345 \n").stacks() == {tuple(stack.split(";")): 12345}


def test_a_total_is_no_stack(shop):
    assert shop.folded(CLEAN + "Total 5\n").stacks() == shop.folded(CLEAN, "clean").stacks()
    assert shop.folded(CLEAN + "Total 2\n").stacks()["Total",] == 2


@pytest.mark.parametrize(("digits", "part"), [(3, "thousandths"), (6, "millionths")])
def test_fractions_are_kept_exactly(shop, digits, part):
    random = Random(digits)
    parts = {f"f{n}": random.randrange(1, 10**9) for n in range(50)}
    text = "".join(f"{name} {size / 10**digits:.{digits}f}\n" for name, size in parts.items())
    stacks = shop.folded(text).stacks(f"weight_{part}_events")
    assert stacks == {(name,): size for name, size in parts.items()}


def test_two_counts_are_not_taken_for_a_name_and_one(shop):
    with pytest.raises(CutawayError, match="two counts"):
        shop.folded("main;a 3 5\nmain;b 0 2\n").stacks()
    assert shop.folded("main;worker 3 5\nmain 2\n").stacks()["main", "worker 3"] == 5


AUSTIN = "# austin: 3.6.0\n# mode: {}\n\nP7;T0:7;a.py:f:1;a.py:g:5 {}\nP7;T0:8;a.py:f:2 {}\n"


@pytest.mark.parametrize(
    ("mode", "amounts", "totals"),
    [
        ("cpu", (100, 50), {"time": 150_000}),
        ("memory", (4096, -1024), {"growth_events": 4096, "shrinkage_events": 1024}),
        ("full", ("100,0,4096", "50,1,0"), {"time": 150_000, "growth_events": 4096}),
    ],
)
def test_austin_has_amounts_in_place_of_counts(shop, mode, amounts, totals):
    recording = shop.folded(AUSTIN.format(mode, *amounts))
    assert recording.table("functions").totals.items() >= totals.items()
    assert recording.stacks() == {("f", "g"): 1, ("f",): 1}
    assert {row["thread_id"] for row in recording.rows("threads")} == {7, 8}


def test_a_profile_on_stdin(shop):
    result = shop.cutaway(
        "report",
        "-",
        "--view",
        "threads",
        "--format",
        "csv",
        "--columns",
        "inclusive_samples",
        input="a;b 7",
    )
    assert result.stdout.split() == ["inclusive_samples", "7"]
