"""Calls in native programs as they were built."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import by_the_clock, needs, wait_until

from cutaway.model import processor
from cutaway.patching.choice import Choice, is_on_the_way

pytestmark = pytest.mark.skipif(not processor.CAN_PATCH, reason="functions are not patched here")

CALLS = "--method calls"
TAIL_CALLS = "-foptimize-sibling-calls"


def counts(recording):
    return {row["function_name"]: row["calls"] for row in recording.rows("functions")}


def paths(recording):
    path, found = [], Counter()
    for row in recording.rows("call-tree"):
        path[row["level"] :] = [row["name"]]
        found[" ".join(path)] += row["calls"]
    return found


@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie", "-fno-pie", "-O0"]], ids=["pie", "fixed"])
def test_awkward_entries_are_moved_or_left_alone(shop, flags):
    assembly = Path(__file__).with_name("awkward_entries.S")
    names = re.findall(r"^ *(?:function|\.globl) (\w+)", assembly.read_text(), re.MULTILINE)
    called = [name for name in names if name not in ("empty", "leaf", "alone_too_short")]
    source = f"""
        #include <dlfcn.h>
        #include <immintrin.h>
        int {", ".join(f"{name}(int)" for name in names)};
        KEEP void *alone_knows_caller(void) {{ return __builtin_return_address(0); }}
        KEEP long many(long a, long b, long c, long d, long e, long f, long g, double h, long double i) {{
            return a + b + c + d + e + f + g * h * i;
        }}
        #define WIDE KEEP __attribute__((target("avx")))
        WIDE __m256d twice(__m256d x) {{ usleep(1); return x; }}
        WIDE double wide(void) {{ return twice(_mm256_set1_pd(5))[3]; }}
        int main() {{
            for (int i = 0; i < 3; i++) {{
                empty(0), alone_too_short(0);
                {"".join(f'printf("%d ", {name}(2 * i));' for name in called)}
                printf("%ld %ld ", (char *)alone_knows_caller() - (char *)main, many(1, 2, 3, 4, 5, 6, 7, 8, 9));
                printf("%f\\n", __builtin_cpu_supports("avx") ? wide() : 5);
            }}
        }}
    """
    recording = shop.record_unharmed(shop.compile(source, assembly, *flags), options=CALLS)
    found = counts(recording)
    expected = {name: 3 for name in [*names, "many"] if not name.startswith("alone_")}
    assert found.items() >= (expected | {"reads_data": 12, "calls_early": 6}).items()
    assert not [name for name in found if name.startswith("alone_")]
    assert paths(recording)["main only_jumps calls_early reads_data"] == 3
    assert re.search(
        r"5 of \d+ functions in prog could not be patched safely \(alone_", recording.warnings
    )


def test_jumps_tail_calls_signals_threads_and_coroutines(shop):
    source = """
        #include <setjmp.h>
        #include <sys/time.h>
        #include <ucontext.h>
        jmp_buf escape; void *raw[5]; ucontext_t home, away; volatile int ticks, sink;
        KEEP void after(void) { sink++; }
        KEEP void deep(int depth) { if (depth) deep(depth - 1); else longjmp(escape, 1); sink++; }
        KEEP void unhooked(void) { __builtin_longjmp(raw, 1); }
        KEEP int odd(int n);
        KEEP int even(int n) { return n ? odd(n - 1) : 1; }
        KEEP int odd(int n) { return n ? even(n - 1) : 0; }
        KEEP void tock(void) { ticks++; }
        KEEP void tick(int signal) { tock(); sink++; }
        KEEP void spin(void) { sink++; }
        KEEP void yield(void) { swapcontext(&away, &home); sink++; }
        KEEP void coroutine(void) { for (int i = 0; i < 3; i++) yield(); }
        KEEP void *resume(void *unused) { swapcontext(&home, &away); return 0; }
        KEEP void in_child(void) { _exit(0); }
        int main() {
            for (volatile int i = 0; i < 3; i++) { if (!setjmp(escape)) deep(1); after(); }
            if (!__builtin_setjmp(raw)) unhooked();
            after();
            sink = even(100000);
            burn(0.05);

            getcontext(&away);
            away.uc_stack = (stack_t){malloc(65536), 0, 65536}, away.uc_link = &home;
            makecontext(&away, coroutine, 0);
            pthread_t thread;
            for (int i = 0; i < 2; i++) {
                resume(0);
                pthread_create(&thread, 0, resume, 0), pthread_join(thread, 0);
            }
            if (!vfork()) in_child();
            if (!fork()) in_child();
            while (wait(0) > 0) {}

            char room[65536];
            sigaltstack(&(stack_t){room, 0, sizeof room}, 0);
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_ONSTACK}, 0);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
            long spins = 0;
            for (; ticks < 50; spins++) spin();
            signal(SIGALRM, SIG_IGN);
            after();
            printf("[%d, %ld]", ticks, spins);
        }
    """
    recording = shop.record(shop.compile(source, TAIL_CALLS), options=CALLS)
    ticks, spins = recording.printed
    assert counts(recording) == {
        "burn": 1, "main": 1, "deep": 6, "after": 5, "unhooked": 1, "even": 50001, "odd": 50000, "tick": ticks,
        "tock": ticks, "spin": spins, "yield": 3, "coroutine": 1, "resume": 4, "in_child": 2,
    }  # fmt: skip
    expected = {"main after": 5, "main deep deep": 3, "main even odd": 50000, "main spin": spins}
    assert paths(recording).items() >= expected.items()


def test_a_jump_out_of_a_probe_or_a_vfork_leaves_the_thread_as_it_was(shop):
    source = """
        #include <setjmp.h>
        sigjmp_buf escape; volatile int sink;
        KEEP void give_up(int signal) { siglongjmp(escape, 1); }
        KEEP void step(void) { sink++; }
        KEEP void nap(void) { usleep(1); sink++; }
        int main() {
            for (int i = 0; i < 20; i++) nap(), step();
            if (!vfork()) nap(), _exit(0);
            wait(0);
            signal(SIGALRM, give_up);
            for (volatile int i = 0; i < 400; i++)
                if (!sigsetjmp(escape, 1)) for (ualarm(100, 0);;) step();
            nap();
        }
    """
    recording = shop.record(shop.compile(source), options=CALLS)
    found = paths(recording)
    assert found["main nap"] == 22
    assert all(path.startswith("main") for path in found)
    assert recording.function("main")["inclusive_transitions"] < 1_000_000


@pytest.mark.parametrize(
    "flags", [[], ["-static-libgcc", "-static-libstdc++"]], ids=["shared", "static"]
)
def test_unwinders_pass_patched_functions(shop, flags):
    source = """
        #include <dlfcn.h>
        #include <execinfo.h>
        KEEP void tidy() { puts("tidy"); }
        struct Guard { ~Guard() { tidy(); } };
        KEEP void fail() { throw 1; }
        KEEP void forward() { fail(); }
        KEEP void guarded() { Guard guard; forward(); }
        KEEP void quit() { pthread_exit(0); }
        KEEP void *side(void *) { Guard guard; quit(); return 0; }
        KEEP void *next(const char *name) { return dlsym(RTLD_DEFAULT, name); }
        KEEP void trace() {
            void *frames[32]; Dl_info place;
            for (int i = 0, count = backtrace(frames, 32); i < count; i++)
                if (dladdr(frames[i], &place) && place.dli_sname) puts(place.dli_sname);
        }
        int main() {
            for (int i = 0; i < 5; i++) try { guarded(); } catch (int) { usleep(20000); }
            trace(), next("puts");
            if (EXITS) { pthread_t thread; pthread_create(&thread, 0, side, 0); pthread_join(thread, 0); }
        }
    """
    program = shop.compile(
        source,
        TAIL_CALLS,
        "-rdynamic",
        f"-DEXITS={int(not flags)}",
        "-ldl",
        *flags,
        name="prog.cpp",
    )
    recording = shop.record_unharmed(program, options=CALLS)
    assert "main" in recording.result.stdout
    found = paths(recording)
    assert found.items() >= {"main guarded forward fail": 5, "main guarded tidy": 5}.items()
    assert found["side tidy"] == (not flags)
    assert "main next" not in found
    with by_the_clock():
        assert recording.function("main")["exclusive_elapsed_time"] > 95e6


@needs("rustc")
@needs("valgrind")
def test_counts_in_rust_are_callgrinds(shop):
    source = """
        use std::collections::BTreeMap;
        #[inline(never)] fn check(n: usize) -> usize { assert!(n % 50 != 0); n }
        fn main() {
            std::panic::set_hook(Box::new(|_| {}));
            let mut seen = BTreeMap::new();
            for n in 0..200 {
                let is_fine = std::panic::catch_unwind(|| check(n + std::env::args().count() - 1)).is_ok();
                seen.insert(format!("{:x}", n * 7919 % 1000), is_fine);
            }
            println!("{seen:?}");
        }
    """
    assert not shop.run("rustc", "-O", "-g", shop.write("job.rs", source)).returncode
    recording = shop.record_unharmed("./job", options=CALLS)
    flags = "--tool=callgrind --callgrind-out-file=cg --demangle=no --compress-strings=no --separate-recs=1"
    assert not shop.run("valgrind", *flags.split(), "./job").returncode
    theirs = Counter()
    for name, count in re.findall(r"cfn=(.*)\ncalls=(\d+)", (shop.folder / "cg").read_text()):
        theirs[name] += int(count)
    ours = counts(recording)
    assert ours["job::check"] == 200
    for name in ("rust_panic", "format_inner", "insert_recursing", "pad_integral", "check"):
        mine = sum(count for each, count in ours.items() if re.search(rf"\b{name}\b", each))
        symbols = [each for each in theirs if each == name or f"{len(name)}{name}" in each]
        assert mine == sum(theirs[symbol] for symbol in symbols), name


def test_children_are_patched_and_launchers_are_not(shop):
    source = """
        volatile int sum;
        static inline void add(void) { sum++; }
        void rest(void) asm("work.part.0");
        KEEP void rest(void) { add(); }
        KEEP void work(void) { add(); rest(); }
        int main() { for (int i = 0; i < 7; i++) work(); }
    """
    shop.compile(source)
    shop.compile(source, "-s", output="stripped")
    script = shop.write("run.sh", "./prog; env ./prog | cat; ./stripped")
    found = counts(shop.record("sh", script, options=CALLS))
    assert (found.pop("main"), found.pop("work"), found.pop("work.part.0")) == (2, 14, 14)
    assert sorted(found.values()) == [1, 7, 7]
    assert all(name.startswith("stripped+0x") for name in found)
    assert "only if --include names them: here env" in shop.record("env", options=CALLS).warnings


def test_a_library_that_python_loads_is_patched_on_request(shop):
    source = """
        KEEP void inner(void) {} KEEP void skipped(void) {}
        KEEP void outer(void) { inner(), inner(), skipped(); }
        __attribute__((constructor)) KEEP void begin(void) { inner(); }
    """
    shop.compile(source, "-shared", "-fPIC", output="libwork.so")
    script = shop.script("""
        import _ctypes, ctypes, cutaway
        def use():
            library = ctypes.CDLL("./libwork.so")
            library.outer()
            cutaway.pause(); library.outer(); cutaway.resume()
            _ctypes.dlclose(library._handle)
        use(); use()
    """)
    options = f"{CALLS} --include app.use,libwork --exclude skipped"
    found = paths(shop.record(sys.executable, script, options=options))
    assert {path: count for path, count in found.items() if re.search("inner|outer|skipped", path)} == {
        "app.use begin inner": 2, "app.use outer": 2, "app.use outer inner": 4
    }  # fmt: skip


def test_hundreds_of_libraries_are_patched(shop):
    library = shop.compile("KEEP void work(void) { getpid(); }", "-shared", "-fPIC")
    for number in range(300):
        (shop.folder / f"libwork{number}.so").write_bytes(library.read_bytes())
    script = shop.script("""
        import ctypes
        for number in range(300): ctypes.CDLL(f"./libwork{number}.so").work()
    """)
    recording = shop.record(sys.executable, script, options=f"{CALLS} --include libwork*")
    rows = recording.rows("functions")
    assert sum(row["calls"] for row in rows if row["function_name"] == "work") == 300


def test_the_wait_for_a_plan_is_no_contention(shop):
    functions = r".rept 10000; .cfi_startproc; mov $1, %eax; ret; .cfi_endproc; .endr"
    shop.compile(f'__asm__(".text; {functions}");', "-shared", "-fPIC", output="libmany.so")
    script = shop.script("""
        import ctypes, json, threading, time
        def tick():
            while not is_loaded:
                time.sleep(0.001)
        is_loaded, thread = False, threading.Thread(target=tick)
        thread.start()
        start = time.monotonic_ns()
        ctypes.CDLL("./libmany.so")  # It keeps the GIL.
        is_loaded, loading = True, time.monotonic_ns() - start
        thread.join()
        print(json.dumps(loading))
    """)
    recording = shop.record(sys.executable, script, options=f"{CALLS},contention --include libmany")
    loading, waits = recording.printed, recording.events("waits")
    with by_the_clock():
        assert max(waits.end_time - waits.timestamp, default=0) > loading / 2
        assert max(waits.blocked_time) < loading / 2
        assert recording.events("holds").blocked_time.sum() < loading / 2
        assert max(recording.profile.threads.off_cpu_time) < loading / 2


def test_memory_sees_through_patches(shop):
    source = """
        void *volatile kept;
        KEEP void take(void) { kept = malloc(1 << 20); }
        KEEP void left(void) { take(); kept = 0; }
        KEEP void right(void) { take(); kept = 0; }
        int main() { for (int i = 0; i < 3; i++) left(), right(), right(); }
    """
    recording = shop.record(shop.compile(source), options="--method calls,memory")
    stacks = recording.stacks("bytes", method="memory")
    assert {stack[stack.index("main") :][:3]: size for stack, size in stacks.items() if "take" in stack} == {
        ("main", "left", "take"): 3 << 20, ("main", "right", "take"): 6 << 20
    }  # fmt: skip


def test_stubs_skip_the_probes_in_a_long_pause_and_after_the_recording(shop):
    source = """
        #include <dlfcn.h>
        KEEP void idle(void) {}
        KEEP void work(void) {}
        KEEP void until_resting(void) {
            unsigned char *entry = (unsigned char *)idle + (*(unsigned char *)idle == 0xf3) * 4;
            if (*entry != 0xe9) exit(0); /* The recording was over before the program began. */
            volatile unsigned char *stub = entry + 5 + *(int *)(entry + 1);
            for (; *stub != 0xeb; usleep(100))
                for (int i = 0; i < 100; i++) idle();
        }
        int main(int count) {
            void (*pause)(int) = dlsym(0, "cutaway_pause"), (*resume)(int) = dlsym(0, "cutaway_resume");
            work();
            if (count > 1) pause(0);
            until_resting();
            resume(0), work();
        }
    """
    program = shop.compile(source, "-ldl")
    assert counts(shop.record(program, "pause", options=CALLS)) == {"main": 1, "work": 2}
    shop.write("late.sh", "./prog; touch ended")
    shop.record("sh", "late.sh", options=f"{CALLS} --duration 0.5")
    wait_until((shop.folder / "ended").exists)


def test_calls_from_more_places_than_there_are_sites_are_counted(shop):
    source = """
        KEEP void work(void) { getpid(); }
        int main() { burn(0.05); asm(".rept 66000; call work; .endr" ::: "memory"); _exit(0); }
    """
    recording = shop.record(shop.compile(source), options=CALLS)
    assert paths(recording)["main work"] == 66000
    assert "over 65,536 places" in recording.warnings


def test_what_is_chosen():
    assert all(
        is_on_the_way(path, []) for path in ("/opt/x/make", "/usr/bin/sed", "/h/.rustup/t/bin/x")
    )
    assert is_on_the_way("/usr/bin/python3.12", ["/usr/bin/python3.12"])
    assert not is_on_the_way("/usr/bin/sed", ["/usr/bin/sed"])
    assert not is_on_the_way("/home/me/target/debug/deps/shop-1f", [])
    assert Choice("libz.so.1", ("libz.inflate",), ()).wants("inflate")
    assert not Choice("libz.so.1", ("libz.inflate",), ()).wants("inflateEnd")
    assert not Choice("app", (), ("std",)).wants("<std::fs::File as Read>::read")
    assert Choice("libz.so.1", ("lib*",), ()).names_binary
    assert not Choice("libz.so.1", ("*.inflate", "so"), ()).names_binary


def test_a_sleep_before_a_library_is_loaded_is_no_cpu_time(shop):
    shop.compile("int unused() { return 1; }", "-shared", "-fPIC", output="libsome.so")
    script = shop.script("""
        import ctypes, threading
        def load(): threading.Event().wait(0.3), ctypes.CDLL("./libsome.so")
        load()
    """)
    row = shop.record(sys.executable, script, options=f"{CALLS} --include app").function("load")
    assert row["inclusive_elapsed_time"] - row["inclusive_cpu_time"] > 0.25e9
