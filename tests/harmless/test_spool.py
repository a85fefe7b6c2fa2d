"""No other user reaches a spool, and nothing that happens to $TMPDIR loses a recording."""

import fcntl
import os
import shutil
import socket
import stat
import sys
import time
from pathlib import Path

import pytest
from support import NOBODY, Recording, as_user, by_the_clock, needs_root, wait_until

from cutaway.spool.session import Session

# Each of its four descendants burns 20 ms in `work`, after `change` has had its way.
STARTS_CHILDREN = """
    #include <spawn.h>
    KEEP void work(void) { burn(0.02); }
    int main(int count, char **words) {
        if (count > 1) return work(), 0;
        if (CHANGE) return 99;
        char *child[] = {"./prog", "child", 0}; pid_t pid;
        posix_spawn_file_actions_t closing; posix_spawn_file_actions_init(&closing);
        for (int i = 3; i < 1024; i++) posix_spawn_file_actions_addclose(&closing, i);
        posix_spawn(&pid, child[0], &closing, 0, child, environ), wait(0);
        system("./prog child"), pclose(popen("./prog child", "r"));
        if (!fork()) { if (!fork()) setsid(), usleep(20000), execv(child[0], child); _exit(0); }
        puts("started"), fflush(stdout), getchar();
        return 7;
    }
"""


def workers_of(recording):
    return sum(
        row["function_name"] == "work" for row in recording.rows("functions", split="thread")
    )


def record_children(shop, change):
    # The orphan holds the pipe to `cat` until it ends.
    shop.compile(STARTS_CHILDREN, f"-DCHANGE={change}")
    return shop.record("bash", "-c", "set -o pipefail; ./prog | cat", status=7)


def spool_of(shop):
    pointer = shop.folder / "run.cutaway"
    wait_until(lambda: pointer.exists() and b"spool_path" in pointer.read_bytes())
    return Session.from_bytes(pointer.read_bytes()).spool_path


@pytest.fixture
def public_shop(user_shop):
    """Root's, in a folder that other users can enter."""
    user_shop.prefix = []
    user_shop.folder.chmod(0o755)
    return user_shop


@pytest.fixture
def temporary(shop, monkeypatch):
    (folder := shop.folder / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@needs_root
def test_programs_started_after_dropping_privileges_are_recorded(public_shop):
    recording = record_children(public_shop, f"setuid({NOBODY})")
    assert (workers_of(recording), recording.self_check["unfollowed_processes"]) == (4, 0)


@needs_root
def test_so_are_they_under_the_api(public_shop):
    public_shop.compile(STARTS_CHILDREN, "-DCHANGE=0")
    script = public_shop.script(f"""
        import cutaway, subprocess, threading
        for name in ("first", "second"):
            with cutaway.record(f"{{name}}.cutaway"):
                subprocess.run(["./prog", "child"], user={NOBODY})
                assert threading.active_count() == 1
    """)
    assert public_shop.run(sys.executable, script).stderr == ""
    for name in ("first", "second"):
        assert workers_of(Recording(public_shop.folder / f"{name}.cutaway")) == 1


@needs_root
def test_the_workers_user_cannot_reach_the_spool(public_shop):
    program = public_shop.compile(STARTS_CHILDREN, f"-DCHANGE=setuid({NOBODY})")
    recorder = public_shop.start(program)
    assert recorder.stdout.readline() == "started\n"
    path = spool_of(public_shop)
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    assert "denied" in public_shop.run(*as_user(), "head", "-c1", path).stderr
    recorder.communicate("\n")


def test_the_door_opens_for_no_stranger(shop):
    recorder = shop.start("cat")
    address = f"\0{os.path.basename(spool_of(shop))}"
    for word in (b"?", bytes(16), b"x" * 100):
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent,
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller,
        ):
            silent.connect(address), caller.connect(address), caller.send(word)
            assert socket.recv_fds(caller, 100, 1)[:2] == (b"", [])
    recorder.communicate()
    assert recorder.returncode == 0


@needs_root
def test_a_worker_cannot_have_root_read_a_secret_for_it(public_shop):
    secret = public_shop.write("shadow", "root:hunter2\n" * 5)
    secret.chmod(0o600)
    os.utime(secret, (0, 0))
    script = public_shop.script(f"""
        import os
        os.setuid({NOBODY})
        exec(compile("burn(0.05)", {str(secret)!r}, "exec"))
    """)
    recording = public_shop.record(sys.executable, script, options="--embed-sources")
    sources = recording.profile.sources
    assert list(sources.content[sources.path == str(secret)]) == [None]
    assert b"os.setuid" in sources.content[sources.path == str(script)][0]


def test_a_process_that_scribbles_on_the_spool_harms_no_other(shop):
    program = shop.compile(
        r"""
        int main() {
            burn(0.02);
            if (!fork()) {
                char line[512], *start; FILE *maps = fopen("/proc/self/maps", "r");
                while (fgets(line, sizeof line, maps))
                    if (strstr(line, "-spool-") && strstr(line, " 00000000 ") && sscanf(line, "%p", &start)) {
                        start = mremap(start, 0, 1 << 18, MREMAP_MAYMOVE);
                        memset(start + 8, 0, 8), memset(start + 48, 0, 2000), memset(start + 4096, 0x7f, 1 << 17);
                        _exit(0);
                    }
                _exit(1);
            }
            int status; wait(&status);
            for (int i = 0; i < 1000; i++) free(strdup("a")), burn(0.0001);
            printf("%d", status);
            return 3;
        }
    """.replace("int main", "#include <sys/mman.h>\n        int main")
    )
    result = shop.cutaway("record", "-q", "--method", "cpu,memory", "--sample-bytes", "8", program)
    assert (result.stdout, result.returncode) == ("0", 3)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("doomed", ["$TMPDIR/*", "$TMPDIR"])
def test_a_program_that_empties_the_temporary_folder(shop, temporary, doomed):
    # A removal fails if the recorder adds a file meanwhile.
    recording = record_children(shop, f'system("until rm -rf {doomed}; do :; done")')
    assert (workers_of(recording), recording.self_check["unfollowed_processes"]) == (4, 0)


def test_so_may_one_that_records_itself(shop, temporary):
    script = shop.script("""
        import cutaway, os
        for _ in range(2):
            with cutaway.record("run.cutaway"):
                os.system("rm -rf $TMPDIR/*"), burn(0.05)
    """)
    assert shop.run(sys.executable, script).stderr == ""
    with by_the_clock():
        assert Recording(shop.folder / "run.cutaway").function("burn")["inclusive_time_pct"] > 30


def leave_a_spool(shop):
    recorder = shop.start("cat")
    spool = spool_of(shop)
    wait_until(Path(spool).with_name("output").is_symlink)  # The last of its pointers.
    recorder.kill()
    recorder.communicate()
    with open(spool, "rb") as file:  # The recorder's worker may keep it in use for a moment.
        fcntl.flock(file, fcntl.LOCK_EX)
    return spool


def test_a_killed_recorders_spool_is_mentioned_until_it_is_finished(shop, temporary):
    leave_a_spool(shop)
    assert "left 1 spool" in shop.cutaway("record", "-o", "next.cutaway", "true").stderr
    assert f"report {shop.folder / 'run.cutaway'}` finishes" in shop.cutaway("doctor").stdout
    assert "unfinished" in shop.cutaway("report", "run.cutaway").stdout
    assert list(temporary.iterdir()) == []
    assert list(Recording(shop.folder / "run.cutaway").profile.processes.name) == ["cat"]


def test_a_spool_that_nothing_points_at_goes_after_a_day(shop, temporary):
    spool = leave_a_spool(shop)
    shutil.move(shop.folder / "run.cutaway", shop.folder / "moved.cutaway")
    shop.record("true")
    assert list(Recording(shop.folder / "moved.cutaway").profile.processes.name) == ["cat"]
    os.utime(spool, (0, time.time() - 25 * 3600))
    shop.record("true")
    assert list(temporary.iterdir()) == []


def test_a_spool_in_use_is_left_alone(shop, temporary):
    recorder = shop.start("cat")
    spool = spool_of(shop)
    assert "spool" not in shop.cutaway("record", "-o", "next.cutaway", "true").stderr
    assert shop.cutaway("report", "run.cutaway").returncode == 0
    assert os.path.exists(spool)
    recorder.communicate()
