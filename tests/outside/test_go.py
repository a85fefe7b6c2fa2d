"""Go's stacks and locks, in programs without symbols and inside Python."""

import sys

from pytest import approx
from support import by_the_clock, needs

from cutaway.symbols.elf_file import ElfFile
from cutaway.symbols.relocations import own_pointers

STRIPPED = "-ldflags=-s -w"
STACKS = """
package main
// static long in_c(long n) { volatile long sum = 0; for (long i = 0; i < n; i++) sum += i; return sum; }
import "C"
import ("runtime"; "sync/atomic")
var kept []*[64]int
func inlined(x, i int) int { return x*31 + i*i%7 }
//go:noinline
func leaf(n int) (x int) { for i := 0; i < n; i++ { x = inlined(x, i) }; return }
//go:noinline
func calls(f func(int) int) int { return f(40_000_000) + 1 }
//go:noinline
func leaves() { C.in_c(60_000_000) }
//go:noinline
func collects() { for i := 0; i < 300_000; i++ { kept = append(kept[:i%1000], new([64]int)) } }
//export Work
func Work() { calls(leaf); leaves(); collects() }
//export Preempt
func Preempt() {
    var stop int32
    var stats runtime.MemStats
    runtime.GOMAXPROCS(4)
    for i := 0; i < 3; i++ { go func() { for atomic.LoadInt32(&stop) == 0 {} }() }
    for i := 0; i < 300; i++ { runtime.ReadMemStats(&stats) }
    atomic.StoreInt32(&stop, 1)
}
func main() { Work() }
"""
ROOTS = {"goexit", "mstart", "mcall", "morestack", "rt0_go"}


def build(shop, source, *flags):
    shop.write("app.go", source)
    built = shop.run("go", "build", STRIPPED, *flags, "app.go")
    assert built.returncode == 0, built.stderr


def blank_what_the_loader_writes(path):
    """As lld leaves it. On Arm, the GNU linker leaves wrong addresses there."""
    with path.open("r+b") as file:
        binary = ElfFile(file)
        data = binary.section(".noptrdata")
        for place in own_pointers(binary, data.addresses)[0]:
            file.seek(place - data.address + data.offset)
            file.write(bytes(8))


def check_stacks(recording, above):
    stacks = recording.stacks(own_stacks=True)
    for stack in stacks:
        assert not ROOTS & set(stack[1:]) or stack[0] not in ROOTS, stack
        for name, callers in {"leaf": ("Work", "calls"), "collects": ("Work",)}.items():
            if name in stack:
                seen = stack[: stack.index(name)][-len(callers) :]
                # In Go's signal handler, perf copies the handler's stack, not the goroutine's.
                cut = [("[stack cut]", *callers[n + 1 :]) for n in range(len(callers))]
                assert seen in (callers, *cut), stack
    with by_the_clock():
        for name in ("inlined", "cgocall", "collects"):
            samples = sum(count for stack, count in stacks.items() if name in stack)
            whole = sum(count for stack, count in stacks.items() if {name, above} <= set(stack))
            assert whole >= 0.9 * samples > 0, name
        in_c = sum(count for stack, count in stacks.items() if "asmcgocall" in stack)
        called = sum(count for stack, count in stacks.items() if "leaves" in stack)
        assert called > in_c / 2


@needs("go")
def test_a_stripped_child_has_whole_stacks_with_lines(shop):
    build(shop, STACKS)
    recording = shop.record("sh", "-c", "./app; true")
    check_stacks(recording, above="goexit")
    with by_the_clock():
        lines = {row["location"] for row in recording.rows("lines")}
        assert {"app.go:6", "app.go:8"} & lines


@needs("go")
def test_a_library_stands_under_the_python_line_and_keeps_its_signals(shop):
    build(shop, STACKS, "-buildmode=c-shared", "-o", "libapp.so")
    blank_what_the_loader_writes(shop.folder / "libapp.so")
    script = shop.script("""
        import ctypes
        library = ctypes.CDLL("./libapp.so")
        def caller(): library.Work()
        caller()
        library.Preempt()
    """)
    # At such a rate, one of the sampler's signals is often pending when Go sends its own.
    recording = shop.record(sys.executable, script, options="--rate 10000")
    check_stacks(recording, above="caller")
    with by_the_clock():
        assert "blocked SIGURG" not in recording.warnings


LOCKS = """
package main
import ("os"; "strconv"; "sync"; "sync/atomic"; "time")
var ledger sync.Mutex
var waited [2]int64
func timed(which int, lock, unlock func()) {
    for i := 0; i < 10; i++ {
        start := time.Now()
        lock()
        atomic.AddInt64(&waited[which], int64(time.Since(start)))
        time.Sleep(10 * time.Millisecond)
        unlock()
        time.Sleep(time.Millisecond)
    }
}
func main() {
    index, work, ready := new(sync.RWMutex), make(chan int), sync.NewCond(new(sync.Mutex))
    go func() { <-work }()
    go func() { ready.L.Lock(); ready.Wait() }()
    var all sync.WaitGroup
    run := func(which int, lock, unlock func()) {
        all.Add(1)
        go func() { timed(which, lock, unlock); all.Done() }()
    }
    for i := 0; i < 3; i++ {
        run(0, func() { ledger.Lock() }, ledger.Unlock)
    }
    run(1, func() { index.RLock() }, index.RUnlock)
    run(1, func() { index.Lock() }, index.Unlock)
    run(1, func() { index.Lock() }, index.Unlock)
    all.Wait()
    text := func(which int) string { return strconv.FormatInt(waited[which], 10) }
    os.Stdout.WriteString(`{"ledger": ` + text(0) + `, "index": ` + text(1) + "}\\n")
}
"""


@needs("go")
def test_mutexes_are_ranked_and_waiting_for_work_is_not(shop):
    build(shop, LOCKS)
    recording = shop.record("sh", "-c", "./app; true", options="--method contention")
    ranked = {row["resource_name"]: row["blocked_time"] for row in recording.rows("resources")}
    with by_the_clock():
        assert ranked == approx(recording.printed, rel=0.15)
        assert "goroutines waited about" in shop.cutaway("report", recording.path).stdout

    # A runtime that cannot be read gives no all-clear.
    program = shop.folder / "app"
    program.write_bytes(program.read_bytes().replace(b"semacquire1", b"semacquire2"))
    recording = shop.record(program, options="--method contention")
    with by_the_clock():
        assert "waiting goroutines could not be read" in recording.warnings
        assert "No thread waited" not in shop.cutaway("report", recording.path).stdout
