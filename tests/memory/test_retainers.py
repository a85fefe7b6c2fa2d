import sys
import zipfile

import pytest
from support import Recording

MEMORY = "--method memory"

# Each maker runs twice. The first time, tracemalloc tells what dropping its result frees.
GRAPHS = """
    import collections, ctypes, functools, gc, sys, threading, time
    import _tracemalloc as tracemalloc
    class Registry: pass
    class Session:
        def __init__(self, size): self.blob = make_blob(size)
        def __sizeof__(self): print("the program's code ran")
    class Link: __slots__ = ("after", "before", "load")
    def make_blob(size): return b"x" * size
    def sessions(): return {f"secret-key-{i}": Session(300_000) for i in range(100)}
    def records(): return [{"id": i + 1000, f"k{i}": [i / 2], "tags": {str(i)}} for i in range(1000)]
    def cached():
        function = functools.lru_cache(1500)(lambda n: n * 2.0)
        for i in range(1000, 3000): function(i)
        return function
    def closure():
        rows = [i / 2 for i in range(6000)]
        def inner(): return rows
        return inner
    def produce():
        buffer = bytearray(900_000)
        yield
    def generator():
        result = produce()
        next(result)
        return result
    def fail():
        big = ["secret-value" * 10 + str(i) for i in range(1500)]
        raise ValueError
    def error():
        try: fail()
        except ValueError as caught: return caught.with_traceback(caught.__traceback__.tb_next)
    def ring():
        links = [Link() for _ in range(2000)]
        for i, link in enumerate(links):
            link.after, link.before, link.load = links[(i + 1) % 2000], links[i - 1], i / 2
        return links[0]
    def diamond():
        shared = [Session(100) for _ in range(1000)]
        return shared, collections.deque(shared), collections.OrderedDict(enumerate(shared))
    def from_data():
        result = Registry()
        vars(result).update({"secret_field".upper().lower(): make_blob(500_000)})
        return result
    class Name(str): pass
    def texts():
        encoded = "é" * 300_000 + str(len(sys.argv))
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(encoded))
        return encoded, Name("n" * 300_000)
    MAKERS = (texts, records, cached, closure, generator, error, ring, diamond, from_data, sessions)
    def freed_by(make):
        tracemalloc.start()
        kept = make()
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        del kept
        gc.collect()
        freed = before - tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return freed
    if sys.argv[1:]:
        import json
        sys.exit(print(json.dumps({make.__name__: freed_by(make) for make in MAKERS})))
    def keep_all():
        for make in MAKERS: setattr(Registry, make.__name__, make())
    def work():
        rows = make_blob(700_000)
        ready.set()
        time.sleep(1000)
    def keep_the_rest():
        global by_id, by_name, alias, ready
        by_id = {i: Session(100_000) for i in range(8)}
        by_name = alias = list(by_id.values())
        ready = threading.Event()
        threading.Thread(target=work, name="worker", daemon=True).start()
        ready.wait()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([make_blob(2_000_000)]))
        gc.disable()
        cycle = [make_blob(600_000)]
        cycle.append(cycle)
"""


def by_path(recording, **options):
    return {row["path"]: row for row in recording.rows("retainers", **options)}


def about(amount):
    return pytest.approx(amount, rel=0.05)


def true_sizes(shop, python, script):
    return Recording(None, shop.run(python, script, "measure")).printed


def kept_by_registry(rows):
    tops = [row for row in rows.values() if not row["level"]]
    return {
        row["path"].split()[0].removeprefix("app.Registry."): row["retained_bytes"]
        for row in tops
        if row["path"].startswith("app.Registry.")
    }


def test_known_graphs(shop, python):
    script = shop.write("app.py", GRAPHS, "keep_all(), keep_the_rest()")
    recording = shop.record(python, script, options=MEMORY)
    assert recording.result.stdout == recording.result.stderr == ""
    rows = by_path(recording)
    assert kept_by_registry(rows) == about(true_sizes(shop, python, script))

    blobs = rows["app.Registry.sessions → dict → Session.blob → bytes"]
    assert (blobs["objects"], blobs["type_name"], blobs["level"]) == (100, "bytes", 2)
    assert (blobs["function_name"], blobs["line_bytes"]) == ("app.make_blob", about(30e6))
    for ending in (
        "inner.<locals>.rows → list",
        "generator produce.<locals>.buffer → bytearray",
        "ValueError → traceback.tb_frame → frame fail.<locals>.big → list",
    ):
        assert any(path.endswith(ending) for path in rows), (ending, list(rows))
    assert rows["thread worker → work.<locals>.rows → bytes"]["retained_bytes"] == about(700_000)
    assert rows["[native code] → list"]["retained_bytes"] == about(2e6)
    assert rows["[garbage not yet collected]"]["retained_bytes"] >= 600_000
    shared = rows["app.by_id → dict → Session"]
    assert (shared["level"], shared["also_held_by"]) == (0, "app.by_name")
    assert shared["retained_bytes"] == about(800_000)
    assert "app.by_id → dict" not in rows

    live = sum(row["live_bytes_at_end"] for row in recording.rows("lifetime"))
    assert sum(row["retained_bytes"] for row in rows.values() if not row["level"]) == about(live)
    (finding,) = (each for each in recording.table("summary").findings if each.kind == "retained")
    assert finding.text == (
        f"`app.make_blob` ({blobs['location']}) keeps 30.0 MB, held by `app.Registry.sessions`."
    )
    table = recording.profile.retainers
    assert "secret" not in repr([column.tolist() for column in table.columns().values()])
    with zipfile.ZipFile(recording.path) as archive:
        assert b"secret-key-1" not in b"".join(map(archive.read, archive.namelist()))


def test_objects_that_were_not_recorded_are_sized_from_their_types(shop):
    script = shop.write(
        "app.py",
        GRAPHS,
        """
        keep_all()
        def main():
            import cutaway
            with cutaway.record("api.cutaway", "memory"):
                late = make_blob(3_000_000)
        main()
        """,
    )
    expected = true_sizes(shop, sys.executable, script)
    assert shop.run(sys.executable, script).stderr == ""
    rows = by_path(Recording(shop.folder / "api.cutaway"))
    assert kept_by_registry(rows) == about(expected)
    assert rows["app.Registry.sessions → dict"]["location"] is None
    assert rows["main thread → main.<locals>.late → bytes"]["function_name"] == "app.make_blob"

    script = shop.write("app.py", GRAPHS, "keep_all()")
    rows = by_path(shop.record(sys.executable, script, options=f"{MEMORY} --sample-bytes 20000"))
    assert kept_by_registry(rows) == about(expected)
    assert rows["app.Registry.records → list"]["function_name"].startswith("app.records")


def test_arrays_and_native_memory(shop):
    library = shop.compile(
        """
        #include <stdlib.h>
        #include <string.h>
        static void *filled(size_t size) { return memset(malloc(size), 1, size); }
        void *volatile table;
        void *make(void) { void **box = malloc(16); box[1] = filled(4000000); return box; }
        void keep(void) { table = filled(5000000); }
        """,
        "-shared",
        "-fPIC",
        output="libkeep.so",
    )
    script = shop.script(
        f"""
        import ctypes, numpy as np
        view = np.ones(1_000_000)[:10]
        names = np.array([str(i).zfill(1000) for i in range(2000)], object)
        first = second = np.ones(300_000)
        reserve = np.zeros(10_000_000)
        library = ctypes.CDLL({str(library)!r})
        library.make.restype = ctypes.c_void_p
        handle = ctypes.c_void_p(library.make())
        library.keep()
        """
    )
    recording = shop.record_unharmed(sys.executable, script, options=MEMORY)
    rows = by_path(recording)
    assert rows["app.view → ndarray.base → ndarray"]["retained_bytes"] == about(8e6)
    assert rows["app.names → ndarray → str"]["objects"] == 2000
    assert rows["app.first → ndarray"]["also_held_by"] == "app.second"
    assert rows["app.handle → c_void_p"]["retained_bytes"] == about(4e6)
    assert rows["[static data of libkeep.so]"]["retained_bytes"] == about(5e6)
    assert not any("app.reserve" in each.text for each in recording.table("summary").findings)


def test_children_comparisons_and_endings(shop):
    script = shop.script(
        """
        import os, sys
        kept = b"x" * int(sys.argv[1])
        for size in (100, 9_000_000, 9_000_000):
            if not os.fork():
                cache = b"x" * size
                os._exit(0)
            os.wait()
        """
    )
    base = shop.record(sys.executable, script, "1000000", options=MEMORY, output="base.cutaway")
    assert len(set(base.profile.retainers.process)) == 3
    cache = by_path(base)["app.cache → bytes"]
    assert (cache["retained_bytes"], cache["objects"]) == (about(18e6), 2)
    assert "app.cache → bytes" not in by_path(base, process=("#1",))
    query = "SELECT count(*) FROM retainers WHERE holder = 'app.cache'"
    assert "2" in shop.cutaway("sql", base.path, query).stdout.split()
    assert "--process" in shop.refusal("report", base.path, "--view", "retainers", "--to", "1")

    new = shop.record(sys.executable, script, "3000000", options=MEMORY)
    changes = shop.cutaway("diff", base.path, new.path, "--by", "retainer").stdout
    assert any("app.kept" in line and "+2.00 MB" in line for line in changes.splitlines()), changes

    killed = shop.record(sys.executable, "-c", "import os; os.abort()", options=MEMORY, status=-6)
    assert any("No retainers" in each for each in killed.table("retainers").warnings)


def test_a_wild_pointer_is_passed_over(shop):
    script = shop.script(
        """
        import ctypes, faulthandler, os, sys
        faulthandler.enable()
        broken, kept = [None, None], [b"x" * 1_000_000]
        items = ctypes.c_void_p.from_address(id(broken) + object.__basicsize__ + 8).value
        ctypes.c_void_p.from_address(items).value = 1 << 16
        os._exit(0)
        """
    )
    rows = by_path(shop.record_unharmed(sys.executable, script, options=MEMORY))
    assert rows["app.kept → list"]["retained_bytes"] == about(1e6)
