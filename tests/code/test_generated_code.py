"""Names and text for code that has no file, and for processes that name themselves."""

import os

import pytest
from support import PYTHONS, ask, by_the_clock

each_python = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)


@each_python
def test_generated_methods_are_named_by_the_class_that_has_them(shop, python):
    shop.write(
        "kinds.py",
        """
        import collections, dataclasses
        @dataclasses.dataclass
        class Invoice:
            total: int
        class Mixin: pass
        class Overdue(Mixin, Invoice): pass
        @dataclasses.dataclass(frozen=True, slots=True)
        class Parcel:
            weight: int
        Point = collections.namedtuple("Point", "x y")
        """,
    )
    app = shop.write(
        "app.py",
        """
        from kinds import *
        for _ in range(3): Overdue(1)
        for _ in range(5): hash(Parcel(1))
        for _ in range(7): Point(1, 2)
        repr(Invoice(1))
        """,
    )
    recording = shop.record(python, app, options="--method calls")
    rows = [row for row in recording.rows("functions") if row["module_name"] == "kinds"]
    calls = {row["function_name"]: row["calls"] for row in rows}
    expected = {
        "kinds.Invoice.__init__": 4,
        "kinds.Invoice.__repr__": 1,
        "kinds.Parcel.__init__": 5,
        "kinds.Parcel.__hash__": 5,
        "kinds.Point.__new__": 7,
    }
    assert {name: calls.get(name) for name in expected} == expected


@each_python
def test_each_text_in_linecache_is_shown_for_its_own_code(shop, python):
    app = shop.write(
        "app.py",
        """
        import linecache
        for name, file in (("first", "<made>"), ("second", "<made>"), ("third", "/made/up.py")):
            text = "\\n" * 40 + f"def {name}():\\n    return sum(range(10**6)), '{name} ✓'\\n"
            linecache.cache[file] = (len(text), None, text.splitlines(True), file)
            exec(compile(text, file, "exec"))
            globals()[name]()
        exec(compile("\\n" * 40 + "def stale(): pass", "<made>", "exec"))
        stale()
        """,
    )
    recording = shop.record(python, app, options="--method calls")
    assert not any(row["source_text"] for row in recording.rows("source", function="stale"))
    for name in ("first", "second", "third"):
        last = recording.rows("source", function=name)[-1]
        assert (last["line_number"], last["source_text"].strip()) == (
            42,
            f"return sum(range(10**6)), '{name} ✓'",
        )


@each_python
@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_the_jit_is_the_interpreter(shop, python, method):
    if not ask(python, "hasattr(sys, '_jit') and sys._jit.is_available()"):
        pytest.skip("this build has no JIT")
    app = shop.write(
        "app.py",
        """
        import time
        def mix(x): return ((((x * 3 + 1) & 1023) * 3 + 1) & 1023) * 3
        def loop():
            for i in range(100000): mix(i)
            for i in range(10000): time.sleep(0) if i % 1000 else time.sleep(0.001)
        while time.process_time() < 0.3: loop()
        """,
    )
    environment = os.environ | {"PYTHON_JIT": "1"}
    recording = shop.record(python, app, options=f"--method {method}", env=environment)
    assert recording.function("[JIT code]", frames="all")["inclusive_time"]
    in_loop = [stack for stack in recording.stacks("time") if "loop" in stack]
    assert any(stack[-1] == "mix" for stack in in_loop)
    assert not [stack for stack in in_loop if "[generated code]" in stack]
    assert not [stack for stack in in_loop if stack[-1] == "[stack cut]"]


@pytest.mark.parametrize("method", ["cpu", "memory"])
def test_processes_are_named_by_their_titles(shop, method):
    program = shop.compile(
        """
        #include <libgen.h>
        #include <sys/prctl.h>
        int main(int count, char **words) {
            if (!fork()) {
                strcpy(words[0], "shop: worker [a/b] --token=hunter2");
                prctl(PR_SET_NAME, words[0]);
                raise(SIGKILL);
            }
            if (!fork()) exit(!dirname(words[0]));
            strcpy(words[0], "shop: master");
            while (wait(0) > 0) {}
        }
        """
    )
    recording = shop.record(program, "room for a title" * 4, options=f"--method {method}")
    names = sorted(recording.profile.processes.name)
    assert names == ["prog", "shop: master", "shop: worker [a/b] --token=***"]


def test_titles_are_read_from_outside_too(shop):
    program = shop.compile(
        """
        #include <sys/prctl.h>
        static void set_title(char *room, const char *title) {
            strncpy(room, title, 60);
            prctl(PR_SET_NAME, title);
        }
        int main(int count, char **words) {
            set_title(words[0], "shop: master [a/b]");
            puts("ready"), fflush(stdout), getchar();
            if (!fork()) {
                set_title(words[0], "shop: worker [a/b]");
                burn(0.3);
            }
            wait(0);
        }
        """
    )
    with shop.running(program, "room" * 20) as running:
        names = shop.attach(running).profile.processes.name
    assert len(names) == 2
    assert "shop: master [a/b]" in names
    with by_the_clock():  # A stalled recorder comes to read the worker's after its end.
        assert "shop: worker [a/b]" in names
