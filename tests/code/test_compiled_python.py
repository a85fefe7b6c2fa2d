"""Cython's and numba's functions, from small programs that are laid out as theirs are."""

import subprocess
import sys

import pytest
from support import by_the_clock, on_few_pythons

from cutaway.symbols.cython_names import CythonNames
from cutaway.symbols.cython_tables import functions_in_tables
from cutaway.symbols.elf import open_elf
from cutaway.symbols.numba_names import numba_name

SYMBOLS = {
    "__pyx_pw_4shop_4grid_1get_value": "shop.grid.get_value",
    "__pyx_pw_4shop_4grid_3get_other": "shop.grid.get_other",
    "__pyx_pf_4shop_4grid_2get_other": "shop.grid.get_other",
    "__pyx_pf_4shop_4grid_4load_data": "shop.grid.load_data",
    "__pyx_pw_4shop_4grid_8Big_Grid_1fill": "shop.grid.Big_Grid.fill",
    "__pyx_pf_4shop_4grid_8Big_Grid_fill": "shop.grid.Big_Grid.fill",
    "__pyx_pf_4shop_4grid_8Big_Grid_4size___get__": "shop.grid.Big_Grid.size.__get__",
    "__pyx_getprop_4shop_4grid_8Big_Grid_size": "shop.grid.Big_Grid.size.__get__",
    "__pyx_pw_4shop_4grid_8Big_Grid_3rows": "shop.grid.Big_Grid.rows",
    "__pyx_gb_4shop_4grid_8Big_Grid_4generator2": "shop.grid.Big_Grid.rows",
    "__pyx_fuse_1_0__pyx_f_4shop_4grid__scale": "shop.grid._scale",
    "__pyx_f_4shop_4grid_scan._omp_fn.0": "shop.grid.scan.<parallel loop>",
    "_ZL31__pyx_f_4shop_4grid_4Tree_applyP7_objecti": "shop.grid.Tree.apply",
    "__pyx_pw_4shop_4grid_4scan___pyx_lambda_funcdef_lambda4": "shop.grid.<lambda>",
    "__pyx_pymod_exec_grid": "shop.grid.<module>",
}


def test_cython_symbols_give_the_authors_names():
    names = CythonNames("grid.cpython-311-x86_64-linux-gnu.so", list(SYMBOLS))
    assert {symbol: names.name_of(symbol).name for symbol in SYMBOLS} == SYMBOLS
    assert not any(map(names.name_of, ["__pyx_pw_", "__pyx_memoryview_new", "__Pyx_GetItem"]))


def test_cython_has_its_own_lines_and_one_call(shop):
    shop.write("grid.pyx", "def work():\n    prepare()\n    the_slow_line()\n")
    source = """
        KEEP void __Pyx_Helper(void) {
            for (clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;)
                for (volatile int i = 0; i < 100000; i++);
        }
        /* "grid.pyx":1
         */
        KEEP void __pyx_pf_4grid_work(void);
        KEEP void __pyx_pw_4grid_1work(void) { __pyx_pf_4grid_work(); }
        KEEP void __pyx_pf_4grid_work(void) {
          /* "grid.pyx":3
           */
          __Pyx_Helper();
        }
    """
    shop.compile(source, "-shared", "-fPIC", name="grid.c", output="grid.so")
    app = shop.script("import ctypes; ctypes.CDLL('./grid.so')['__pyx_pw_4grid_1work']()")
    run = shop.record(sys.executable, app)
    assert max(stack.count("work") for stack in run.stacks()) == 1
    assert not any("__Pyx_Helper" in stack for stack in run.stacks())
    lines = {row["location"]: row["source_text"] for row in run.rows("summary", limit=50)}
    assert lines["grid.pyx:3"].strip() == "the_slow_line()"
    assert run.function("grid.work")["location"] == "grid.pyx:1"

    # Other text than was compiled would give wrong lines.
    shop.write("grid.c", "\n" * 5, source)
    work = shop.record(sys.executable, app).function("grid.work")
    assert (work["location"], work["function_role"]) == ("grid.so", "user")


def test_a_stripped_cython_module_is_named_by_its_tables(shop):
    source = """
        #define WORK(name, n) static KEEP void name(void) { for (volatile int i = n; i; i--); }
        WORK(plain, 1) WORK(method, 2) WORK(getter, 3) WORK(twin, 4) WORK(other_twin, 5)
        struct { char *name; void *function; int flags; char *doc; }
            functions[] = {{"__pyx_fuse_1total", plain, 0x82}},
            twins[] = {{"run", twin, 4}, {"run", other_twin, 8}},
            methods[] = {{"fill", method, 4}, {0}};
        void *properties[10] = {"size", getter};
        void *type[50] = {[3] = "shop.grid.Grid", [29] = methods, [31] = properties};
        const char *sign = "cython_runtime";
    """
    binary = shop.compile(source, "-shared", "-fPIC", "-s", "-Wl,-Bsymbolic")
    with open_elf(str(binary)) as file:
        names = set(functions_in_tables(file, "shop.grid").values())
    twins = {name for name in names if name.startswith("shop.grid.run at 0x")}
    assert len(twins) == 2
    assert names - twins == {
        "shop.grid.total",
        "shop.grid.Grid.fill",
        "shop.grid.Grid.size.__get__",
    }


def test_numba_symbols_give_the_authors_names():
    symbol = "cfunc._ZN4kern7make_2d12_3clocals_3e15gr_c3_b6_c3_9feB2v9B4c8tJEd"
    assert numba_name(symbol) == (["kern", "make_2d", "<locals>", "größe"], True)
    assert numba_name("_ZN3std6vector4sizeEv") is None


TAIL = "B2v1B4c8tJEd"
LIFTED = f"_ZN13_3cdynamic_3e26__numba_parfor_gufunc_0x7f{TAIL}"
KERNELS = f"""
    #define AS(name, symbol) __attribute__((noipa)) void name(void) __asm__(symbol); void name(void)
    AS(body, "_ZN4shop7kernels4slow{TAIL}") {{ for (volatile int i = 0; i < 300000; i++); }}
    static AS(loop, "{LIFTED}") {{ for (volatile int i = 0; i < 300000; i++); }}
    static AS(wrapper, "_ZN7cpython4shop7kernels4slow{TAIL}") {{ body(); loop(); }}
    void *entry = wrapper;
"""
LOADER = """
    import ctypes, mmap, struct, sys, time
    import shop.kernels

    file = ctypes.create_string_buffer(open("kernels.o", "rb").read())
    code = mmap.mmap(-1, 4096, prot=7)
    start = ctypes.addressof(ctypes.c_char.from_buffer(code))
    text = struct.unpack_from("Q", file, 40)[0] + 64  # the header of the first section
    offset, size = struct.unpack_from("QQ", file, text + 24)
    code[:size] = file[offset : offset + size]
    struct.pack_into("Q", file, text + 16, start)
    ctypes.CDLL("./libllvmlite.so").announce(file, len(file))
    kernel = ctypes.CFUNCTYPE(None)(start + int(sys.argv[1]))
    print("ready", flush=True)
    sys.stdin.read()
    end = time.process_time() + 0.2
    while time.process_time() < end:
        kernel()
"""


@pytest.fixture
def jit_arguments(shop):
    """For a program that loads an object file, and lists it for debuggers as LLVM does."""
    library = """
        static struct { void *next, *previous, *file; long size; } entry;
        static volatile struct { int version, action; void *changed, *first; } descriptor = {1};
        void announce(void *file, int size) {
            entry.file = file, entry.size = size;
            descriptor.changed = descriptor.first = &entry, descriptor.action = 1;
        }
    """
    shop.compile(library, "-shared", "-fPIC", name="llvm.c", output="libllvmlite.so")
    # An alias that is static is called without a relocation.
    alias = f'static void near(void) __attribute__((alias("_ZN4shop7kernels4slow{TAIL}")));\n'
    source = shop.write("kernels.c", alias, KERNELS.replace("{ body();", "{ near();"))
    assert shop.run("cc", "-c", "-O0", "-fno-stack-protector", source).returncode == 0
    symbols = shop.run("nm", "kernels.o").stdout.splitlines()
    wrapper = next(int(line.split()[0], 16) for line in symbols if "cpython" in line)
    shop.write("shop/__init__.py", "")
    shop.write("shop/kernels.py", "njit = id\n\n@njit\ndef slow(x):\n    return x\n")
    return shop.write("app.py", LOADER), str(wrapper)


def _check_jit_names(run):
    slow = run.function("shop.kernels.slow")
    assert (slow["location"], slow["function_role"]) == ("kernels.py:3", "user")
    assert run.function("shop.kernels.slow.<parallel loop>")["location"] == "kernels.py:3"
    assert max(stack.count("slow") for stack in run.stacks()) == 1
    lines = {row["location"]: row["source_text"] for row in run.rows("summary", limit=50)}
    assert lines["kernels.py:4"] == "def slow(x):"


@on_few_pythons
def test_numba_functions_are_the_users(shop, jit_arguments, python):
    _check_jit_names(shop.record(python, *jit_arguments))


def test_numba_functions_are_named_from_outside(shop, jit_arguments):
    with shop.running(sys.executable, *jit_arguments) as program:
        recording = shop.attach(program)
    with by_the_clock():  # A stalled recorder may miss all of so short a run.
        _check_jit_names(recording)


def test_a_recording_without_them_imports_nothing_for_them(shop):
    script = shop.script("""
        import sys, cutaway
        with cutaway.record() as recording:
            burn(0.05)
        recording.profile
        print(*sys.modules)
    """)
    imported = subprocess.check_output([sys.executable, script], cwd=shop.folder, text=True).split()
    assert "cutaway.symbols.native" in imported
    needless = ("cython_", "numba_", "go", "debuginfod_client")
    assert not [
        name
        for name in imported
        if name.startswith(tuple(f"cutaway.symbols.{each}" for each in needless))
    ]
