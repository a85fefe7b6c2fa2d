"""Hooks look only at the frames that may have changed, and must still get every stack right."""

import sys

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
