"""When the recorder, the disk or the command fails."""

import os
import shlex
import stat
import sys

import pytest
from pytest import approx
from support import CUTAWAY, Recording, by_the_clock, needs_root, wait_until

PAUSES = """
    burn(0.2)
    print("ready", flush=True)
    input()
    burn(0.05)
    print("finished")
"""


def test_the_program_outlives_a_killed_recorder(shop):
    environment = os.environ | {"TMPDIR": str(shop.folder)}
    recorder = shop.start(sys.executable, shop.script(PAUSES), env=environment)
    recorder.stdout.readline()
    wait_until((shop.folder / "run.cutaway").exists)
    recorder.kill()
    assert recorder.communicate("\n")[0] == "finished\n"
    recording = Recording(shop.folder / "run.cutaway")
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.25, rel=0.1)
    assert "unfinished" in recording.warnings


def test_duration_ends_the_recording_and_not_the_program(shop):
    recorder = shop.start(sys.executable, shop.script(PAUSES), options="--duration 0.1")
    output = shop.folder / "run.cutaway"
    wait_until(lambda: output.exists() and output.read_bytes().startswith(b"PK"))
    assert recorder.communicate("\n")[0] == "ready\nfinished\n"
    with by_the_clock():
        assert Recording(output).self_check["samples"] < 150


@needs_root
def test_a_disk_that_fills_up_does_not_kill_the_program(shop):
    if shop.run("unshare", "-m", "true").returncode:
        pytest.skip("needs a mount namespace")
    program = shop.compile("""
        int main() {
            burn(0.1); system("cat /dev/zero > small/filler");
            burn(0.6); unlink("small/filler"); puts("finished");
        }
    """)
    record = shlex.join([*CUTAWAY, "record", "-q", "--rate=10000", "-orun.cutaway", str(program)])
    steps = f"mkdir small; mount -t tmpfs -o size=8m none small; TMPDIR=$PWD/small {record}"
    result = shop.run("unshare", "-m", "sh", "-c", steps)
    assert (result.stdout, result.returncode) == ("finished\n", 0)
    recording = Recording(shop.folder / "run.cutaway")
    assert "filled up" in recording.warnings
    with by_the_clock():
        assert recording.seconds_in("burn") > 0.09


def test_commands_that_cannot_run(shop):
    assert "not found" in shop.refusal("record", "no-such-program", status=127)
    assert "no such file" in shop.refusal("record", "missing.py", status=127)
    assert "chmod +x" in shop.refusal("record", shop.write("plain", "text"), status=126)
    assert "no method" in shop.refusal("record", "--method", "magic", "true", status=125)
    assert "cannot write" in shop.refusal("record", "-o", "no/such", "true", status=125)
    assert not list(shop.folder.glob("*.cutaway"))


def test_the_output_cannot_replace_the_program(shop):
    script = shop.script("pass")
    assert "part of the command" in shop.refusal("record", "-o", script, script, status=125)
    assert script.read_text().endswith("pass")


def test_a_recording_is_private_and_leaves_nothing_behind(shop):
    (spool := shop.folder / "spool").mkdir()
    environment = os.environ | {"TMPDIR": str(spool), "TOKEN": "hunter2"}
    recording = shop.record(sys.executable, shop.script("burn(0.05)"), env=environment)
    assert stat.S_IMODE(recording.path.stat().st_mode) == 0o600
    assert list(spool.iterdir()) == []
    assert "hunter2" not in repr(recording.profile)
    assert set(recording.profile.sources.content) == {None}
