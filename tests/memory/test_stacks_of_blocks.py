"""Hooks look only at the frames that may have changed, and must still get every stack right."""

import sys
from collections import Counter

import pytest
from support import ask, minor_of

MEMORY = "--method memory"


def counts_by_caller(recording, depth):
    counts = {}
    for stack, count in recording.stacks("allocations", type=("Made",), frames="python").items():
        counts[stack[depth], len(stack)] = counts.get((stack[depth], len(stack)), 0) + count
    return counts


def test_callers_that_change_between_two_allocations(shop, python):
    """Nothing is allocated on the way down or up, and the frames land on the same addresses."""
    script = shop.script("""
        class Made: __slots__ = ()
        def down(depth): return down(depth - 1) if depth else Made()
        def left(depth): return down(depth)
        def right(depth): return down(depth)
        def source():
            while True: yield Made()
        def relay(inner): yield from inner
        def first(chain): return next(chain)
        def second(chain): return next(chain)
        def main():
            chain = source()
            for _ in range(40): chain = relay(chain)
            for depth in (1, 25, 90):
                for _ in [None] * 500: left(depth); right(depth); right(depth)
            for _ in [None] * 500: first(chain); second(chain); second(chain)
            for number in range(100):  # New code at the address of dead code.
                name = "even" if number % 2 == 0 else "odd"
                exec(f"def {name}(): return down(30)\\n{name}()\\ndel {name}", {"down": down})
        main()
    """)
    recording = shop.record(python, script, options=MEMORY)
    expected = {("left", 4 + depth): 500 for depth in (1, 25, 90)}
    expected |= {("right", 4 + depth): 1000 for depth in (1, 25, 90)}
    expected |= {("first", 44): 500, ("second", 44): 1000, ("<module>", 35): 100}
    assert counts_by_caller(recording, 2) == expected
    by_code = counts_by_caller(recording, 3)
    assert (by_code["even", 35], by_code["odd", 35]) == (50, 50)


def test_callers_of_a_function_that_takes_keywords(shop, python):
    """Only its dict shows that it was called again, and a full collection opens free lists."""
    script = shop.script("""
        import gc
        def fill(**options): items.append(None); items.clear()
        def source(**options):
            while True: items.append(None); items.clear(); yield
        def left(): fill(); next(chain)
        def right(): fill(); next(chain)
        def main():
            for _ in rounds: gc.collect(); left(); right(); right()
        items, chain, rounds = [], source(), [None] * 30
        main()
    """)
    counts = Counter()
    for stack, count in (
        shop.record(python, script, options=MEMORY)
        .stacks("allocations", type=("list", "PyMem_Malloc"), frames="python")
        .items()
    ):
        counts[stack[2:]] += count
    for callee in ("fill", "source"):
        assert (counts["left", callee], counts["right", callee]) == (30, 60)


def test_new_code_with_other_offsets_at_the_address_of_dead_code(shop, python):
    script = shop.script("""
        class Made: __slots__ = ()
        for number in range(200):
            exec(f"def f{number}(): {'Made();' * 40}")
            globals().pop(f"f{number}")()
    """)
    counts = counts_by_caller(shop.record(python, script, options=MEMORY), 1)
    assert counts == {(f"f{number}", 2): 40 for number in range(200)}


def test_native_callers_that_change_under_the_same_python_frames(shop):
    source = """
        typedef void *(*call)(void *);
        void *volatile result;
        KEEP void one(call f, void *object) { result = f(object); }
        KEEP void other(call f, void *object) { result = f(object); result = 0; }
        void both(call f, void *object) {
            for (int i = 0; i < 300; i++) one(f, object), other(f, object), other(f, object);
        }
    """
    shop.compile(source, "-shared", "-fPIC", name="calls.c", output="calls.so")
    script = shop.script("""
        import ctypes
        class Made: __slots__ = ()
        def down(depth): return down(depth - 1) if depth else Made()
        def start():
            cell = depth  # It is made before the frame has begun.
            return down(depth) or (lambda: cell)
        for depth in (0, 60):
            call = ctypes.pythonapi.PyObject_CallNoArgs
            ctypes.PyDLL("./calls.so").both(call, ctypes.py_object(start))
    """)
    stacks = shop.record(sys.executable, script, options=MEMORY).stacks(
        "allocations", type=("Made",)
    )
    counts = [sum(n for stack, n in stacks.items() if name in stack) for name in ("one", "other")]
    assert counts == [600, 1200]


def test_imports_stand_under_their_callers(shop, python):
    """The importer's frames land on the same addresses under each caller."""
    shop.script("for _ in range(50): Made()", name="again.py")
    script = shop.script("""
        import builtins, sys
        class Made: __slots__ = ()
        builtins.Made = Made
        def load(): import again; del sys.modules["again"]
        def left(): load()
        def right(): load()
        def main():
            for _ in range(10): left(); right(); right()
        main()
    """)
    stacks = shop.record(python, script, options=MEMORY).stacks("allocations", type=("Made",))
    counts = [sum(n for stack, n in stacks.items() if name in stack) for name in ("left", "right")]
    assert counts == [500, 1000]


def test_small_blocks_of_an_extensions_start_count_for_its_import(shop):
    source = """
        void *volatile block;
        KEEP void small(void) { for (int i = 0; i < 1000; i++) block = malloc(4001); }
        KEEP void large(void) { for (int i = 0; i < 10; i++) block = malloc(5000); }
        void *PyInit_starts(void) { small(); large(); small(); block = 0; return 0; }
    """
    shop.compile(source, "-shared", "-fPIC", name="starts.c", output="starts.so")
    script = shop.script("""
        import ctypes
        def load():
            try: import starts
            except SystemError: pass
        def left(): load()
        def right(): load()
        left(); right(); right()
        ctypes.CDLL("./starts.so").small()
    """)
    stacks = shop.record(sys.executable, script, options=MEMORY).stacks(
        "allocations", type=("malloc",)
    )
    counts = {
        name: sum(n for stack, n in stacks.items() if name in stack)
        for name in ("left", "right", "small", "large")
    }
    assert (counts["small"], counts["large"]) == (1000, 30)
    assert 2010 <= counts["left"] < 2110  # The loader has a few of its own.
    assert 4020 <= counts["right"] < 4120


def test_a_subinterpreter_stands_under_the_line_that_runs_it(shop, python):
    if minor_of(python) < 13 or not ask(python, "sys.stdlib_module_names >= {'_interpreters'}"):
        pytest.skip("it has no module for them")
    script = shop.script("""
        import _interpreters
        inner = _interpreters.create()
        _interpreters.exec(inner, "class Made: __slots__ = ()\\ndef make(n):\\n for _ in range(n): Made()")
        def left(): _interpreters.exec(inner, "make(300)")
        def right(): _interpreters.exec(inner, "make(500)")
        for _ in range(20): left(); right()
        _interpreters.destroy(inner)
    """)
    recording = shop.record(python, script, options=MEMORY)
    assert counts_by_caller(recording, 1) == {("left", 4): 6000, ("right", 4): 10000}


def test_no_frame_of_the_interpreter_is_taken_for_generated_code(shop, python):
    """The search for the evaluator above such a frame would follow stale return addresses."""
    if minor_of(python) < 13:
        pytest.skip("it has no JIT")
    recording = shop.record(python, "-c", "pass", options=MEMORY)
    assert not [stack for stack in recording.stacks("allocations") if "[stack cut]" in stack]
