"""Stacks through code that has no unwind tables, checked against call chains that are known."""

import re
import sys
from pathlib import Path

import pytest
from support import (
    COUNT_DOWN,
    COUNT_DOWN_CODE,
    PUT_CODE_C,
    RETURN_CODE,
    ROOT,
    by_the_clock,
    needs,
    on_this_processor,
)

WORKLOADS = ROOT / "benchmarks/workloads"
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
CUT = "[stack cut]"
CHAINS = [("a0", "a1", "a2", "a3"), ("b0", "b1", "b2", "b3")]
BEGINNINGS = {chain[:length] for chain in CHAINS for length in range(1, 5)}


def turns_in(recording, measure="samples"):
    """The chains of the whole stacks, and the share of stacks in the chains that are cut."""
    whole, cut, total, path = set(), 0, 0, []
    for row in recording.rows("call-tree"):
        path[row["level"] :] = [row["name"]]
        found = [match for name in path if (match := re.search(r"\b[ab][0-3]\b", name))]
        if not (found and (weight := row[f"exclusive_{measure}"])):
            continue
        total += weight
        if CUT in path:
            cut += weight
        else:
            whole.add(tuple(match[0] for match in found))
    return whole, cut / total


@pytest.mark.parametrize(
    ("flag", "method"),
    [
        ("-fno-omit-frame-pointer", "cpu"),
        ("-fomit-frame-pointer", "cpu"),
        ("-fno-omit-frame-pointer", "wall"),
    ],
)
def test_chains_that_take_turns_on_the_same_stack(shop, flag, method):
    shop.run("cc", "-O2", flag, *NO_TABLES, "-o", "turns", WORKLOADS / "turns.c", check=True)
    recording = shop.record("./turns", "200", options=f"--method {method} --rate 5000")
    whole, cut = turns_in(recording)
    assert whole <= BEGINNINGS
    assert max(map(len, whole)) > 2
    with by_the_clock():
        assert cut < 0.05


@needs("node")
def test_chains_in_v8(shop):
    flags = ["--perf-basic-prof", "--no-turbo-inlining", "--interpreted-frames-native-stack"]
    recording = shop.record("node", *flags, WORKLOADS / "turns.js", "200")
    # Another user's process with the same id could not replace it.
    Path(f"/tmp/perf-{recording.profile.processes.pid[0]}.map").unlink()
    whole, cut = turns_in(recording)
    assert whole <= BEGINNINGS
    assert max(map(len, whole)) > 2
    with by_the_clock():
        assert cut < 0.2


def test_frames_that_may_be_missing_are_marked(shop):
    """`endless` never returns, makes no frame, and leaves the frame pointer as `outer` set it."""
    jump = on_this_processor(x86_64="jmp", aarch64="b")
    program = shop.compile(
        r"""
        #include <signal.h>
        #include <sys/time.h>
        #include <unistd.h>
        __asm__(".text; .fill 64,1,0xff; .type endless,@function;"
                "endless: nop; " JUMP " endless; .size endless,.-endless");
        void endless(void);
        KEEP void skipped(void) { endless(); }
        KEEP __attribute__((optimize("no-omit-frame-pointer"))) void outer(void) { skipped(); }
        static void leave(int number) { _exit(0); }
        int main() {
            signal(SIGVTALRM, leave);
            setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 100000}, 0);
            outer();
        }
        """,
        f'-DJUMP="{jump}"',
    )
    stacks = shop.record(program).stacks()
    assert {stack[-3:] for stack in stacks if stack[-1] == "endless"} == {("main", CUT, "endless")}


def test_a_wrong_table_gives_way_to_the_code(shop):
    body = on_this_processor(
        x86_64=f"push $0; {COUNT_DOWN}; pop %rax",
        aarch64=f"stp xzr, x30, [sp, -16]!; mov x30, 0; {COUNT_DOWN}; ldp x0, x30, [sp], 16",
    )
    program = shop.compile(f"""
        __asm__(".text; .type kernel,@function; kernel: .cfi_startproc; {body}; ret;"
                ".cfi_endproc; .size kernel,.-kernel");
        void kernel(int rounds);
        int main() {{ kernel(200000000); }}
    """)
    stacks = shop.record(program).stacks()
    assert {stack[-2:] for stack in stacks if "kernel" in stack} == {("main", "kernel")}


def test_code_that_takes_the_place_of_other_code(shop):
    """The two differ only in the size of their frames, far from the loop."""
    nothing, enter, leave = on_this_processor(
        x86_64=(
            "0x90, 0x90, 0x90, 0x90",
            "0x48, 0x83, 0xec, frame + 8",
            "0x48, 0x83, 0xc4, frame + 8",
        ),
        aarch64=(
            "0x1f, 0x20, 3, 0xd5",
            "0xff, frame * 4 + 3, frame / 64, 0xd1",
            "0xff, frame * 4 + 3, frame / 64, 0x91",
        ),
    )
    program = shop.compile(f"""{PUT_CODE_C}
        static char *code;
        static void generate(int frame) {{
            for (int at = 0; at < 400; at += 4) PUT(code + at, {nothing});
            PUT(code, {enter});
            PUT(code + 128, {COUNT_DOWN_CODE});
            PUT(code + 300, {leave}, {RETURN_CODE});
        }}
        KEEP void first(void) {{ generate(0); ((void (*)(int))code)(150000000); }}
        KEEP void second(void) {{ generate(64); ((void (*)(int))code)(150000000); }}
        int main() {{
            code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            first();
            second();
        }}
    """)
    stacks = shop.record(program).stacks()
    callers = {stack[-3:-1] for stack in stacks if stack[-1] == "[generated code]"}
    assert callers == {("main", "first"), ("main", "second")}


@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-fomit-frame-pointer"])
def test_a_hook_tells_apart_the_callers_of_such_code(shop, flag):
    source = """
        #include <stdlib.h>
        void *volatile block;
        KEEP void shared(void) { free(block = malloc(100)); }
        KEEP void once(void) { shared(); }
        KEEP void twice(void) { shared(); shared(); }
        int main() { for (int i = 0; i < 100; i++) { once(); twice(); } }
    """
    recording = shop.record(shop.compile(source, flag, *NO_TABLES), options="--method memory")
    stacks = recording.stacks("allocations")
    counts = {stack[-3:]: count for stack, count in stacks.items() if "shared" in stack}
    assert counts == {("main", "once", "shared"): 100, ("main", "twice", "shared"): 200}


def test_a_matrix_product(shop):
    script = shop.script("""
        import os
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy as np
        def multiply(matrix):
            start = time.process_time()
            while time.process_time() < start + 0.3: matrix @ matrix
        multiply(np.ones((400, 400)))
    """)
    stacks = shop.record(sys.executable, script).stacks()
    inside = {stack: count for stack, count in stacks.items() if "multiply" in stack}
    cut = sum(count for stack, count in inside.items() if CUT in stack)
    with by_the_clock():
        assert cut < 0.03 * sum(inside.values())
