"""A program that loads Python with dlopen and names its files as PyInstaller does."""

import shutil
from pathlib import Path

import pytest
from support import ask, on_few_pythons

LOADER = """
    #include <dlfcn.h>
    #include <sys/stat.h>
    __attribute__((used, section("pydata"))) static const char archive[] = "frozen";
    int main(int count, char **words) {
        void *python = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
        int (*run)(int, char **) = dlsym(python, "Py_BytesMain");
        int status = run(count - 1, words + 1);
        /* A thread that Python has joined may still be in the library's code. */
        for (struct stat tasks; !stat("/proc/self/task", &tasks) && tasks.st_nlink > 3;) usleep(1000);
        dlclose(python);
        return status;
    }
    """
APP = """
    import threading
    lock = threading.Lock()
    def make(): return [[index] for index in range(1000)]
    def wait(): lock.acquire(timeout=0.02)
    kept = [make() for _ in range(30)]
    with lock:
        (thread := threading.Thread(target=wait)).start()
        thread.join()
    thawed("def dumps(): return [0] * 99", "json/encoder.py")["dumps"]()
    thawed("def fetch(): return [0] * 99", "requests/api.py")["fetch"]()
    """
THAW = """
    def thawed(text, file):
        exec(compile(text, file, "exec"), names := {"thawed": thawed})
        return names
    thawed(open("app.py").read(), "app.py")
    """


def home_and_library(python):
    home, (folder, version) = ask(
        python, "[sys.base_prefix, sysconfig.get_config_vars('LIBDIR', 'LDVERSION')]"
    )
    installed = Path(folder, f"libpython{version}.so.1.0")
    if not installed.exists():
        pytest.skip("this build has no libpython")
    return home, installed


@on_few_pythons
def test_an_interpreter_may_be_unloaded_without_being_finalised(shop, python):
    home, library = home_and_library(python)
    host = shop.compile(
        """
        #include <dlfcn.h>
        int main(int count, char **words) {
            for (int round = 0; round < 2; round++) {
                void *python = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
                /* An extension that a .pth file imports would keep the library loaded. */
                int *no_site = dlsym(python, "Py_NoSiteFlag");
                if (no_site) *no_site = 1;
                ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
                ((int (*)(char *))dlsym(python, "PyRun_SimpleString"))("kept = [0.5] * 99");
                dlclose(python);
                puts(dlopen(words[1], RTLD_NOW | RTLD_NOLOAD) ? "still loaded" : "gone");
                free(strdup("after"));
                burn(0.02);
            }
        }
        """,
        "-ldl",
    )
    for methods in ("cpu", "calls,memory,contention"):
        command = ["env", f"PYTHONHOME={home}", host, library]
        recording = shop.record_unharmed(*command, options=f"--method {methods}")
        assert recording.result.stdout == "gone\ngone\n"


def test_every_method_follows_an_interpreter_that_is_loaded_later(shop, python):
    home, installed = home_and_library(python)
    library = shop.write("_MEI1234/base_library.zip").with_name(installed.name)
    shutil.copy(installed, library)
    shop.write("app.py", APP)
    command = [shop.compile(LOADER, "-ldl"), library, "-S", shop.write("thaw.py", THAW)]
    options = "--method calls,memory,contention"
    recording = shop.record_unharmed("env", f"PYTHONHOME={home}", *command, options=options)

    assert recording.function("app.make", method="calls")["calls"] == 30
    assert recording.function("app.make", method="memory")["inclusive_allocations"] > 50_000
    assert "lock" in {row["resource_name"] for row in recording.rows("resources")}
    assert recording.rows("source", function="app.make")[0]["source_text"].startswith("def make")
    roles = {
        name: recording.function(name, method="calls")["function_role"]
        for name in ("app.make", "json.encoder.dumps", "requests.api.fetch")
    }
    assert list(roles.values()) == ["user", "library", "library"], roles
