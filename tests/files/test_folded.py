import pytest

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


@pytest.mark.parametrize("line", ["main;b", "main;b -1", "main;b 1.5"])
def test_a_bad_line_is_named(shop, line):
    with pytest.raises(CutawayError, match="line 3"):
        shop.folded(f"{CLEAN}{line}\n").rows("functions")


def test_what_python_samplers_write(shop):
    recording = shop.folded(
        "main (app.py:3);work (app.py:7) 4\n 2\napp.py:main:3;app.py:work:8 1\n"
    )
    assert recording.stacks() == {("main", "work"): 5, ("[unknown]",): 2}
    assert [row["line_number"] for row in recording.rows("lines")] == [7, None, 8]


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
