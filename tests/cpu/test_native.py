"""Names, lines and stacks of C, C++ and Rust programs without frame pointers."""

import subprocess

import pytest
from pytest import approx
from support import COUNT_DOWN, by_the_clock, needs, on_this_processor

from cutaway.model import processor

CHAIN = """
    static inline __attribute__((always_inline)) void inlined(void) { burn(0.2); }
    KEEP void middle(void) { inlined(); }
    int main() { middle(); }
"""


def heaviest(recording, **options):
    return recording.stacks(**options).most_common(1)[0][0]


def test_inlined_frames_lines_and_disassembly(shop):
    recording = shop.record(shop.compile(CHAIN))
    assert heaviest(recording)[-4:] == ("main", "middle", "inlined", "burn")
    assert "volatile int i" in recording.rows("lines")[0]["source_text"]
    listing = recording.rows("source", function="middle", asm=True)
    instructions = [row for row in listing if row["kind"] == "instruction"]
    # A tick may fall in another instruction's page fault.
    calls = [row for row in instructions if (row["inclusive_samples"] or 0) > 20]
    assert [row["source_text"].split()[0] for row in calls] == [
        on_this_processor(x86_64="call", aarch64="bl")
    ]


def test_a_separate_debug_file(shop):
    program = shop.compile(CHAIN)
    subprocess.run(["objcopy", "--only-keep-debug", program, f"{program}.debug"], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={program}.debug", program], check=True)
    assert heaviest(shop.record(program))[-3:] == ("middle", "inlined", "burn")


def test_a_stripped_program_has_whole_stacks_and_says_why_names_lack(shop):
    recording = shop.record(shop.compile(CHAIN, "-s"))
    assert [name[:7] for name in heaviest(recording)[-3:]] == ["prog+0x"] * 3
    assert "without names, most in prog" in recording.warnings


def test_assembly_without_unwind_tables_is_named_and_has_its_callers(shop):
    program = shop.compile(f"""
        __asm__(".text; .type kernel,@function; kernel: {COUNT_DOWN}; ret; .size kernel,.-kernel");
        void kernel(int rounds);
        int main() {{ kernel(400000000); }}
    """)
    assert heaviest(shop.record(program))[-2:] == ("main", "kernel")


def test_cpp_names_and_overloads(shop):
    source = """
        namespace shapes { struct Box {
            KEEP void grow(int) { burn(0.1); }
            KEEP void grow(double) { burn(0.2); }
        }; }
        int main() { try { throw 1; } catch (int) { shapes::Box box; box.grow(1); box.grow(1.0); } }
    """
    recording = shop.record(shop.compile(source, name="prog.cpp"))
    with by_the_clock():
        assert recording.seconds_in("shapes::Box::grow(int)") == approx(0.1, rel=0.1)
        assert recording.seconds_in("shapes::Box::grow(double)") == approx(0.2, rel=0.1)


@needs("rustc")
def test_rust(shop):
    source = shop.write(
        "sieve.rs",
        """
        mod maths {
            #[inline(never)]
            pub fn spin() { for i in 0..400_000_000u64 { unsafe { std::ptr::read_volatile(&i); } } }
        }
        fn main() { std::thread::spawn(maths::spin).join().unwrap(); }
        """,
    )
    subprocess.run(["rustc", "-O", "-g", source], cwd=shop.folder, check=True)
    row = shop.record(shop.folder / "sieve").function("sieve::maths::spin")
    with by_the_clock():
        assert row["inclusive_samples_pct"] > 90
    assert row["source_file_name"] == "sieve.rs"


def test_libraries_that_take_each_others_place(shop):
    for name in ("first", "second"):
        source = f"KEEP void in_{name}(void) {{ burn(0.15); }} void run(void) {{ in_{name}(); }}"
        shop.compile(source, "-shared", "-fPIC", name=f"{name}.c", output=f"lib{name}.so")
    source = """
        #include <dlfcn.h>
        void use(char *name) {
            void *library = dlopen(name, RTLD_NOW);
            ((void (*)(void))dlsym(library, "run"))();
            dlclose(library);
        }
        int main() { use("libfirst.so"); use("libsecond.so"); }
    """
    recording = shop.record(shop.compile(source, "-Wl,-rpath,$ORIGIN", "-ldl"))
    with by_the_clock():
        assert recording.seconds_in("in_first") == approx(0.15, rel=0.1)
        assert recording.seconds_in("in_second") == approx(0.15, rel=0.1)


def test_stacks_run_through_signal_handlers(shop):
    program = shop.compile("""
        void handler(int number) { burn(0.2); }
        KEEP void interrupted(void) { raise(SIGUSR1); }
        int main() { signal(SIGUSR1, handler); interrupted(); }
    """)
    wanted = ["main", "interrupted", "handler", "burn"]
    assert [name for name in heaviest(shop.record(program)) if name in wanted] == wanted


def test_a_rebuilt_binary_lends_no_names(shop):
    # It is replaced at once, since code may get its names while the program runs.
    program = shop.compile('int main() { rename("other", "prog"); burn(0.2); }')
    shop.compile("KEEP void wrong(void) {} int main() {}", name="other.c")
    recording = shop.record(program)
    assert "prog changed or vanished" in recording.warnings
    assert "burn" not in heaviest(recording)


@pytest.mark.skipif(processor.MACHINE != "aarch64", reason="only Arm signs return addresses")
@pytest.mark.parametrize("protection", ["standard", "pac-ret+leaf+b-key"])
def test_signed_return_addresses(shop, protection):
    """Through a leaf, a handler, and a frame whose link lies far from its end."""
    source = """
        void *volatile block;
        KEEP void leaf(void) { for (volatile int i = 0; i < 500000; i++) {} }
        KEEP void handler(int number) {
            for (double end = cpu() + 0.2; cpu() < end;) leaf();
        }
        KEEP void shared(void) { free(block = malloc(100)); }
        KEEP void large(void) { volatile char locals[9000]; locals[0] = 0; shared(); shared(); }
        KEEP void small(void) { shared(); }
        KEEP void interrupted(void) { raise(SIGUSR1); }
        int main() {
            for (int i = 0; i < 100; i++) large(), small();
            signal(SIGUSR1, handler), interrupted();
        }
    """
    program = shop.compile(source, f"-mbranch-protection={protection}")
    recording = shop.record(program, options="--method cpu,memory")
    [stack] = [each for each in recording.stacks(method="cpu") if each[-1] == "leaf"]
    assert stack[-2] == "handler"
    assert stack[stack.index("main") + 1] == "interrupted"
    stacks = recording.stacks("allocations", method="memory")
    counts = {stack[-3:]: count for stack, count in stacks.items() if "shared" in stack}
    assert counts == {("main", "small", "shared"): 100, ("main", "large", "shared"): 200}
