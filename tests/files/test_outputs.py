"""Output replaces neither another run's recording nor a file of another kind."""

import subprocess
import sys

import pytest
from support import CUTAWAY, Recording

import cutaway
from cutaway.exports import WRITERS
from cutaway.exports.kinds import is_export

NOTES = "Buy milk\nCall room 12\n"
# Goes before a program, whose default names are then all from the same second.
ONE_SECOND = "import time; time.strftime = lambda *_: '20200101-000000'\n"
COMMAND_LINE = ONE_SECOND + "from cutaway.cli.main import main; main()"


def together(shop, commands):
    """Runs programs that each print a line and then wait, until all have started."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    programs = [subprocess.Popen(each, cwd=shop.folder, text=True, **pipes) for each in commands]
    for program in programs:
        program.stdout.readline()
    return [(program.communicate("\n")[1], program.returncode) for program in programs]


def last_words(paths):
    return sorted(Recording(path).profile.run.command[-1] for path in paths)


@pytest.mark.parametrize("options", [[], ["--repeat", "1"]])
def test_recorders_of_the_same_second(shop, options):
    record = [sys.executable, "-c", COMMAND_LINE, "record", "-q", *options]
    results = together(shop, [[*record, "sh", "-c", "echo; read x", n] for n in "abc"])
    assert results == [("", 0)] * 3
    assert last_words(shop.folder.rglob("*.cutaway")) == ["a", "b", "c"]


@pytest.mark.parametrize("path", [None, "run.cutaway"])
def test_blocks_of_the_same_second(shop, path):
    source = f"import cutaway\nwith cutaway.record({path!r}): print(flush=True); input()"
    script = shop.write("app.py", ONE_SECOND, source)
    results = together(shop, [[sys.executable, script, name] for name in "ab"])
    told = sorted(("was taken" in said, status) for said, status in results)
    assert told == [(False, 0), (bool(path), 0)]
    assert last_words(shop.folder.glob("*.cutaway")) == ["a", "b"]


def test_a_decorated_function_keeps_its_file(shop):
    script = shop.script("import cutaway\n@cutaway.record()\ndef f(): burn(0.01)\nf(); f(); f()")
    assert shop.run(sys.executable, script).stderr == ""
    assert len(list(shop.folder.glob("*.cutaway"))) == 1


def test_pytest_runs_of_the_same_second(shop):
    shop.write("test_it.py", "def test_it(): sum(range(10**6))")
    program = ONE_SECOND + "import pytest; pytest.main(['--cutaway'])"
    said = [shop.run(sys.executable, "-c", program).stdout for _ in range(2)]
    assert "pytest-20200101-000000-2.cutaway" in said[1]
    assert len(list(shop.folder.glob("*.cutaway"))) == 2


@pytest.mark.parametrize("options", [["-o", "run.cutaway"], ["--repeat", "1", "-o", "runs"]])
def test_one_of_the_recorders_gets_the_name(shop, options):
    command = [*CUTAWAY, "record", "-q", *options, "sh", "-c", "echo; read x"]
    results = together(shop, [[*command, name] for name in "abc"])
    winners = [name for name, (_, status) in zip("abc", results, strict=True) if status == 0]
    assert sum("another recorder" in said for said, _ in results) == 2
    assert last_words(shop.folder.rglob("*.cutaway")) == winners


def test_notes_are_not_replaced_by_a_recording(shop):
    notes = shop.write("notes.txt", NOTES)
    assert "not a recording" in shop.refusal("record", "-o", notes, "true", status=125)
    assert "is a file" in shop.refusal("record", "--repeat", "2", "-o", notes, "true", status=125)
    with pytest.raises(cutaway.CutawayError, match="not a recording"), cutaway.record(notes):
        pass
    with pytest.raises(cutaway.CutawayError, match="not a recording"):
        cutaway.load(shop.folded("a;b 1\n").path).save(notes)
    result = shop.run(sys.executable, "-m", "pytest", f"--cutaway-output={notes}")
    assert "not a recording" in result.stderr
    assert notes.read_text() == NOTES


def test_an_empty_file_and_a_recording_are_replaced(shop):
    path = shop.write("run.cutaway", "")
    for word in "ab":
        shop.record("true", word)
        assert last_words([path]) == [word]


def test_a_failed_launch_changes_nothing(shop):
    before = shop.record("true").path.read_bytes()
    broken = shop.write("broken", "#!/no/such/interpreter\n")
    broken.chmod(0o755)
    for options in ([], ["-o", "run.cutaway"], ["-o", "new"], ["--repeat", "2"]):
        shop.refusal("record", *options, broken, status=127)
    assert sorted(path.name for path in shop.folder.iterdir()) == ["broken", "run.cutaway"]
    assert (shop.folder / "run.cutaway").read_bytes() == before


def test_an_export_replaces_only_its_like(shop):
    recording = shop.record(sys.executable, shop.script("burn(0.05)")).path
    stacks, notes = shop.folded("a;b 1\n").path, shop.write("notes.txt", NOTES)
    formats = ["html", *WRITERS]
    for name in formats:
        assert shop.cutaway("export", recording, "--to", name, "-o", name).returncode == 0
    files = [recording, notes, *(shop.folder / name for name in formats)]
    for name in formats:
        assert [path.name for path in files if is_export(name, path)] == [name]
    for path in (recording, notes):
        assert "is not an export" in shop.refusal("export", stacks, "--to", "folded", "-o", path)
    assert shop.cutaway("export", stacks, "--to", "folded", "-o", "folded").returncode == 0
    assert (shop.folder / "folded").read_text() == "a;b 1\n"
