"""CPython reuses dead objects without a word to its allocators, unless that is prevented."""

import sys
from collections import Counter

import pytest
from support import Recording

MAKERS = {
    "dict": '{"key": x}',
    "list": "[x]",
    "tuple": "(x, x, x)",
    "float": "x * 1.5",
    "int": "x + 100_000",
    "slice": "slice(x, x)",
    "context": "contextvars.copy_context()",
    "method": "holder.method",
}
PROGRAM = """
    import contextvars, gc, threading
    class Holder:
        def method(self): pass
    holder, kept = Holder(), [None] * 20000
    free = iter(list(range(20000)))
"""
PAIR = """
    def scratch_{name}(x):
        made = {expression}
    def keep_{name}(x):
        kept[next(free)] = {expression}
    def run():
        for step in range(1000):
            if step % 250 == 0: gc.collect()
            scratch_{name}(7), keep_{name}(7)
    run()
    thread = threading.Thread(target=run); thread.start(); thread.join()
"""


def test_objects_belong_to_the_line_that_made_them_now(shop, python):
    pairs = [PAIR.format(name=name, expression=text) for name, text in MAKERS.items()]
    script = shop.write("app.py", PROGRAM, *pairs)
    recording = shop.record_unharmed(python, script, options="--method memory")
    live = Counter()  # Of each function's heaviest line.
    for row in recording.rows("lifetime"):
        name = row["function_name"].removeprefix("app.")
        live[name] = max(live[name], row["live_allocations_at_end"])
    # A dict has a block for its keys, and a list one for its items.
    blocks = {name: 4000 if name in ("dict", "list") else 2000 for name in MAKERS}
    assert {name: live[f"keep_{name}"] for name in MAKERS} == pytest.approx(blocks, abs=3)
    assert max(live[f"scratch_{name}"] for name in MAKERS) < 10
    assert "free lists" not in recording.warnings


def test_deeply_nested_containers_are_still_freed_without_recursion(shop, python):
    script = shop.script("""
        class Mine(list): pass
        for wrap in (lambda x: [x], lambda x: {0: x}, lambda x: Mine([x])):
            nest = None
            for _ in range(150_000): nest = wrap(nest)
            del nest
        print("freed")
    """)
    recording = shop.record(python, script, options="--method memory")
    assert recording.result.stdout == "freed\n"
    assert sum(row["live_bytes_at_end"] for row in recording.rows("lifetime")) < 5e6


def test_a_block_recorded_from_inside_closes_them_and_opens_them_again(shop):
    script = shop.script("""
        import cutaway, sys
        def unused_floats():
            floats = [i * 0.5 for i in range(50)]
            during = sys.getallocatedblocks()
            del floats
            return during - sys.getallocatedblocks()
        def keep(): return [(i, i) for i in range(200)]
        dead = keep(); del dead
        with cutaway.record("run.cutaway", "memory"):
            kept, inside = keep(), unused_floats()
        print(inside >= 50, unused_floats() < 10)
    """)
    assert shop.run(sys.executable, script).stdout == "True True\n"
    row = Recording(shop.folder / "run.cutaway").function("keep", type=("tuple",))
    assert row["inclusive_allocations"] == 200
