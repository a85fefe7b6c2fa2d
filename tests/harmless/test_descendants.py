"""Every way to start a process or a thread is followed."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from pytest import approx
from support import by_the_clock, needs_root

WAYS_IN_C = """
    #include <fcntl.h>
    #include <sched.h>
    #include <spawn.h>
    #include <threads.h>
    char *child[] = {"./prog", "child", 0}, *empty[] = {0};
    KEEP int work(void *unused) { burn(0.04); return 0; }
    #define FORKED(start, action) if (start == 0) { action; _exit(0); } else wait(0)
    int main(int count, char **words) {
        if (count > 1) return work(0);
        pid_t pid; thrd_t thread;
        FORKED(fork(), work(0));
        FORKED(fork(), FORKED(fork(), (setsid(), work(0))));
        FORKED(vfork(), execve(child[0], child, empty));
        FORKED(fork(), execl(child[0], child[0], child[1], NULL));
        FORKED(fork(), execle(child[0], child[0], child[1], NULL, empty));
        FORKED(fork(), (clearenv(), execvp(child[0], child)));
        FORKED(fork(), fexecve(open(child[0], O_RDONLY), child, empty));
        FORKED(fork(), (execv("/missing", child), work(0)));
        posix_spawn(&pid, child[0], 0, 0, child, empty); wait(0);
        posix_spawnp(&pid, child[0], 0, 0, child, environ); wait(0);
        printf("%d", system("./prog child; exit 3"));
        pclose(popen("./prog 'chi''ld'", "r"));
        clone(work, (char *)malloc(1 << 20) + (1 << 20), SIGCHLD, 0); wait(0);
        thrd_create(&thread, work, 0); thrd_join(thread, 0);
    }
"""


def test_every_way_in_c(shop):
    recording = shop.record_unharmed(shop.compile(WAYS_IN_C))
    rows = recording.rows("functions", split="thread")
    spent = [row["inclusive_time"] / 1e9 for row in rows if row["function_name"] == "work"]
    assert len(spent) == 14
    with by_the_clock():
        # Ticks can give each a few too many or too few, which evens out in the sum.
        assert spent == approx([0.04] * 14, abs=0.018)
        assert sum(spent) == approx(0.04 * 14, rel=0.1)
    assert recording.self_check["unfollowed_processes"] == 0


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_process_pools(shop, start_method):
    script = shop.script(f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context({start_method!r}).Pool(2) as pool:
                print(pool.map(burn, [0.1] * 4))
    """)
    recording = shop.record_unharmed(sys.executable, script)
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.4, rel=0.1)
    assert recording.function("burn")["thread_name"] == "MainThread"


def test_children_see_the_environment_that_they_were_given(shop):
    script = shop.script("""
        import subprocess
        subprocess.run(["/usr/bin/env"], env={})
        subprocess.run(["/usr/bin/env"], env={"LD_PRELOAD": "libm.so.6", "A": "b"})
        subprocess.run(["grep", "^Sig[BI]", "/proc/self/status"])
    """)
    names = shop.record_unharmed(sys.executable, script).profile.processes.name
    assert list(names[1:]) == ["env", "env", "grep"]


def test_an_exec_gives_a_new_unique_id(shop):
    rows = shop.record("sh", "-c", "exec sleep 0").rows("processes", sort="begin_time:asc")
    assert [row["process_name"] for row in rows] == ["sh", "sleep"]
    assert rows[0]["process_id"] == rows[1]["process_id"]
    assert rows[0]["unique_process_id"] != rows[1]["unique_process_id"]


def test_a_static_child_runs_and_is_reported(shop):
    program = shop.compile('int main() { puts(getenv("LD_PRELOAD") ?: "none"); }', "-static")
    recording = shop.record_unharmed("sh", "-c", f"{program}; true", options="--method memory")
    assert "prog ran but was not recorded: it is statically linked" in recording.result.stderr
    assert recording.self_check["unfollowed_processes"] == 1


@needs_root
def test_a_set_uid_program_runs_and_is_reported(shop):
    program = shop.compile('int main() { puts("ran"); }')
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    assert "set-uid" in shop.record_unharmed(program).result.stderr


@needs_root
def test_children_that_drop_privileges(shop):
    program = shop.compile("""
        int main(int count, char **words) {
            if (count == 1 && setuid(65534)) return 1;
            burn(0.1);
            if (count == 1) execl(words[0], words[0], "again", NULL);
        }
    """)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        recording = shop.record(shutil.copy(program, folder))
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.2, rel=0.1)


def test_an_unknown_interpreter_gives_native_frames(shop):
    source = "int Py_Version = 0x03630000; void Py_GetVersion(void) {} int main() { burn(0.1); }"
    recording = shop.record(shop.compile(source, "-rdynamic"))
    assert "3.99 is not one that Cutaway knows" in recording.warnings
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.1, rel=0.1)
