"""The wheels of tools/build-wheels, installed as a user would: elsewhere, and with no compiler.

CUTAWAY_TEST_WHEELS names their folder. CUTAWAY_TEST_OLD_GLIBC names an environment with
conda-forge's `python` and an old `sysroot_linux-64` or `sysroot_linux-aarch64`.
"""

import os
import platform
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from support import BURN_C, UNTIL_BLOCKED_C, UNTIL_BLOCKED_PY, Recording, by_the_clock, unavailable

WHEELS = os.environ.get("CUTAWAY_TEST_WHEELS")
pytestmark = pytest.mark.skipif(not WHEELS, reason="CUTAWAY_TEST_WHEELS names no folder of wheels")

METHODS = ["cpu,contention,memory", "calls", "wall"]
ROUNDS, BLOCK = 100, 2_000_000

# Each does its work once for each line of input.
WORKER_PY = f"""
    import sys, threading
    kept, lock = [], threading.Lock()
    def leaf(): pass
    def spin(): burn(0.1)
    def leak(): kept.append(b"k" * {BLOCK})
    def take():
        with lock: pass
    def work():
        for _ in range({ROUNDS}): leaf()
        leak()
        with lock: (waiter := threading.Thread(target=take)).start(), until_blocked(waiter), spin()
        waiter.join()
    print(os.confstr("CS_GNU_LIBC_VERSION").split()[1], flush=True)
    for line in sys.stdin: work(), print("done", flush=True)
"""
WORKER_C = f"""
    #include <gnu/libc-version.h>
    #include <semaphore.h>
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    sem_t semaphore;
    void *volatile kept;
    volatile int is_told;
    KEEP void leaf(double one) {{ if (one != 1) abort(); }}
    KEEP void spin(void) {{ burn(0.1); }}
    KEEP void leak(void) {{ kept = malloc({BLOCK}); }}
    KEEP void post(void) {{ sem_post(&semaphore); }}
    KEEP void await_post(void) {{ sem_wait(&semaphore); }}
    KEEP void *take(void *unused) {{
        pthread_mutex_lock(&lock);
        while (!is_told) pthread_cond_wait(&condition, &lock);
        pthread_mutex_unlock(&lock);
        await_post();
    }}
    KEEP void work(void) {{
        pthread_t waiter;
        for (int i = 0; i < {ROUNDS}; i++) leaf(1);
        leak(), sem_init(&semaphore, 0, is_told = 0);
        pthread_mutex_lock(&lock), pthread_create(&waiter, 0, take, 0);
        until_others_are_blocked(), spin(), pthread_mutex_unlock(&lock);
        until_others_are_blocked(), is_told = 1, pthread_cond_signal(&condition);
        until_others_are_blocked(), post(), pthread_join(waiter, 0);
    }}
    int main(void) {{
        puts(gnu_get_libc_version()), fflush(stdout);
        for (char line[20]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) work();
    }}
"""
# It tells all by which a library could decide that there are threads, and then gets some.
LONER_C = """
    #include <dlfcn.h>
    #include <spawn.h>
    #pragma weak pthread_create
    extern char __pthread_key_create __attribute__((weak)), sem_clockwait __attribute__((weak));
    int main(int count, char **arguments) {
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        sigset_t set; sigemptyset(&set), sigaddset(&set, SIGURG);
        printf("%d %d %d\\n", !!pthread_create, !!&__pthread_key_create, !!&sem_clockwait);
        printf("%d\\n", pthread_mutex_lock(&mutex) + pthread_mutex_lock(&mutex));
        printf("%d %d\\n", sigprocmask(SIG_BLOCK, &set, 0), sigprocmask(SIG_UNBLOCK, &set, 0));
        FILE *maps = fopen("/proc/self/maps", "r");
        for (char line[999]; fgets(line, sizeof line, maps);)
            if (strstr(line, "/libpthread") || strstr(line, "/libdl")) printf("%s", strrchr(line, '/'));
        burn(0.1);
    #ifdef PLUGIN
        printf("%d\\n", !!dlsym(RTLD_DEFAULT, "pthread_cond_clockwait"));
        ((void (*)(void))dlsym(dlopen(PLUGIN, RTLD_NOW), "work"))();
    #else
        fflush(stdout);
        if (count == 1 && !fork()) execl(*arguments, *arguments, "child", NULL);
        wait(0);
    #endif
    }
"""


class Installed:
    def __init__(self, folder):
        self.command = [folder / "bin/cutaway", "record", "-o", "run.cutaway"]
        self.environment = {name: os.environ[name] for name in ("TMPDIR", "XDG_CACHE_HOME")}
        self.environment["PATH"] = str(folder / "bin")

    def launch(self, shop, command, methods):
        arguments = [*self.command, "--method", methods, *command]
        result = shop.run(*arguments, env=self.environment, input="work\n")
        assert result.returncode == 0, result.stderr
        return Recording(shop.folder / "run.cutaway", result)

    def attach(self, shop, command, methods):
        with shop.running(*command) as program:
            arguments = [*self.command, "--method", methods, "--pid", str(program.pid)]
            recorder = shop.spawn(*arguments, env=self.environment, stderr=subprocess.PIPE)
            assert (line := recorder.stderr.readline()).startswith("Recording"), line
            print("work", file=program.stdin, flush=True)
            assert program.stdout.readline() == "done\n"
            recorder.send_signal(signal.SIGINT)
            summary = recorder.communicate()[1]
            assert recorder.returncode == 0, summary
            assert (program.communicate("work\n")[0], program.returncode) == ("done\n", 0)
        return Recording(shop.folder / "run.cutaway")


class OldGlibc:
    def __init__(self, prefix):
        self.prefix = prefix
        (self.root,) = prefix.glob("*/sysroot")
        self.libraries = self.root / "lib64"
        (self.loader,) = self.libraries.glob("ld-linux*")
        self.version = self.loader.resolve().stem.removeprefix("ld-")

    def compile(self, shop, name, source, *flags):
        path = shop.write(f"{name}.c", BURN_C, UNTIL_BLOCKED_C, source)
        folders = [f"-{letter}{self.root}/usr/lib64" for letter in "BL"]
        linking = f"-Wl,--dynamic-linker={self.loader},-rpath={self.libraries}"
        plain = [
            "-O2",
            "-g",
            "-w",
            "-fPIC",
            "-fno-optimize-sibling-calls",
            f"--sysroot={self.root}",
        ]
        subprocess.run(
            ["cc", *plain, *folders, linking, "-o", path.with_suffix(""), path, *flags], check=True
        )
        return path.with_suffix("")

    def python(self, shop):
        """The command for a copy that names the old loader, by a path short enough to fit."""
        copy = shutil.copy(self.prefix / "bin/python", shop.folder)
        (shop.folder / "ld").symlink_to(self.loader)
        with open(copy, "r+b") as file:
            file.seek(next(ELFFile(file).iter_segments("PT_INTERP"))["p_offset"])
            file.write(b"./ld\0")
        settings = [f"LD_LIBRARY_PATH={self.libraries}", f"PYTHONHOME={self.prefix}"]
        return [shutil.which("env"), *settings, copy]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = Path(WHEELS).resolve().glob(f"cutaway-*manylinux*_{platform.machine()}.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = ["--python", folder / "bin/python"]
    command = ["uv", "pip", "install", *python] if find_spec("uv") else ["pip", *python, "install"]
    environment = os.environ | {"PATH": str(folder / "bin"), "PYTHONPATH": ""}
    arguments = [sys.executable, "-m", *command, "--only-binary", ":all:", wheel]
    subprocess.run(arguments, env=environment, cwd=folder, check=True)
    return Installed(folder)


@pytest.fixture(scope="module")
def old():
    if not (prefix := os.environ.get("CUTAWAY_TEST_OLD_GLIBC")):
        unavailable("CUTAWAY_TEST_OLD_GLIBC")
    return OldGlibc(Path(prefix).resolve())


def has_stack(recording, names, measure, method):
    stacks = recording.stacks(measure, method=method)
    return any([each for each in stack if each in names] == names for stack in stacks)


def check_work(recording, methods, counts_calls=True):
    for method in methods.split(","):
        if method in ("cpu", "wall"):
            with by_the_clock():  # A stalled poller can miss all of it.
                assert has_stack(recording, ["work", "spin", "burn"], "time", method)
        elif method == "calls" and counts_calls:
            assert recording.function("leaf", method=method)["calls"] == ROUNDS
        elif method == "contention":
            assert has_stack(recording, ["take"], "blocked_time", method)
        elif method == "memory":
            allocated = recording.function("leak", method=method)["inclusive_bytes"]
            assert BLOCK <= allocated < 2 * BLOCK


def python_worker(shop):
    return shop.script("import os\n" + UNTIL_BLOCKED_PY + textwrap.dedent(WORKER_PY))


@pytest.mark.parametrize("methods", METHODS)
def test_each_method_records(installed, shop, methods):
    check_work(installed.launch(shop, [sys.executable, python_worker(shop)], methods), methods)


@pytest.mark.parametrize("way", ["launch", "attach"])
@pytest.mark.parametrize("language", ["python", "c"])
def test_a_program_on_an_old_glibc(installed, old, shop, language, way):
    if language == "c":
        command = [old.compile(shop, "worker", WORKER_C, "-pthread")]
    else:
        command = [*old.python(shop), python_worker(shop)]
    assert shop.run(*command).stdout == f"{old.version}\n"
    for methods in METHODS:
        recording = getattr(installed, way)(shop, command, methods)
        is_patched = way == "launch" and platform.machine() == "x86_64"
        check_work(recording, methods, counts_calls=language == "python" or is_patched)
        if language == "c" and "contention" in methods:  # Semaphores have had several layouts.
            waits = recording.rows("waits", method="contention", waits="all")
            blamed = {(row["function_name"], row["holder_function_name"]) for row in waits}
            assert {("take", "work"), ("await_post", "post")} <= blamed


def test_a_program_without_threads_stays_so(installed, old, shop):
    plugin = old.compile(shop, "plugin", WORKER_C, "-shared", "-pthread")
    for flags in ([], [f'-DPLUGIN="{plugin}"', "-ldl"]):
        loner = old.compile(shop, "loner", LONER_C, *flags)
        recording = installed.launch(shop, [loner], METHODS[0])
        assert recording.result.stdout == shop.run(loner).stdout
        assert recording.result.stdout.startswith("0 0 0\n0\n0 0\n")
        # Its child, or the plugin's thread.
        assert len({row["thread_id"] for row in recording.rows("threads", method="cpu")}) == 2
    # The plugin lies in the gap between an old loader's segments, and the vdso has no name there.
    check_work(recording, "cpu,contention,memory")
    assert "vanished" not in recording.warnings
