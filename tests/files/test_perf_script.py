from collections import Counter
from random import Random

import pytest
from pytest import approx
from support import Recording, needs, short, unavailable

from cutaway.model.errors import CutawayError

TEXT = """# event : name = cycles:u, , size = 112, { sample_period, sample_freq } = 1000, disabled = 1
# event : name = instructions, , { sample_period, sample_freq } = 4000, inherit = 1
my app 7/8 [001] 10.500000: cycles:u:
\t  11 _Z5innerv+0x4 (/opt/app)
\t  22 main (/opt/app)

my app 7/8 [001] 10.600000: instructions:
\t  11 _Z5innerv+0x4 (/opt/app)
  app.cpp:12
\t  22 main (/opt/app)

   other 9 [000] 10.700000:   300 cycles:  ffffffff81000001 schedule ([kernel.kallsyms])"""


def test_periods_come_from_the_line_or_the_header(shop):
    recording = shop.folded(TEXT)
    totals = recording.table("functions").totals
    assert (totals["cycles_events"], totals["instructions_events"], totals["samples"]) == (
        1300,
        4000,
        3,
    )
    assert recording.function("inner")["cpi"] is None
    many = shop.folded("\n\n".join([TEXT.rpartition("\n\n")[0]] * 30), "many.txt")
    assert many.function("inner")["cpi"] == approx(0.25)
    assert recording.function("main")["thread_id"] == 8
    assert recording.function("schedule")["module_name"] == "[kernel]"
    assert recording.table("functions", start=0.05, event=("cycles",)).totals["samples"] == 1
    assert [row["exclusive_samples"] for row in recording.rows("cpus")] == [1, 2]


THREADS = {41: "dd", 4242: "my worker 2", 1234567: "tmux: server", 77: "kworker/u16:12"}
SYMBOLS = ["add", "main", "f<void (int)>::operator()", "LazyCompile:~run a.js:1"]
FIELDS = [
    "comm",
    "pid",
    "tid",
    "cpu",
    "misc",
    "tod",
    "time",
    "period",
    "event",
    "addr",
    "dso",
    "symoff",
    "srcline",
    "regs",
    "insn",
    "phys",
]
PERIOD = 250_000


def printed_start(fields, tid, time, has_stacks, id_width):
    """With the widths of perf's builtin-script.c."""
    ids = f"{9:{id_width}}/{tid:<{id_width}} " if "pid" in fields else f"{tid:{id_width}} "
    parts = {
        "comm": f"{THREADS[tid]:>{0 if has_stacks else 16}} ",
        "tid": ids,
        "cpu": "[003] ",
        "misc": "U     ",
        "tod": "2024-01-02 03:04:05.678901 ",
        "time": f"{time:12.6f}: ",
    }
    return "".join(text for field, text in parts.items() if field in fields)


def printed_frame(fields, symbol, address):
    parts = {"symoff": "+0x1c", "dso": " (/opt/app)", "srcline": "\n  app.c:7"}
    return f"{address:16x} {symbol}" + "".join(parts[each] for each in parts if each in fields)


def printed_sample(fields, stack, address):
    before = {"period": f"{PERIOD:10} ", "event": "cpu-clock:u: ", "addr": f"{0:16x}"}
    after = {"regs": " ABI:2    AX:0x4e17e ", "insn": " insn: 48 3d", "phys": f"{4096:16x}"}
    frames = [printed_frame(fields, symbol, address) for symbol in reversed(stack)]
    place = "".join(f"\n\t{each}" for each in frames) + "\n" if stack[1:] else f" {frames[0]}"
    first, last = ("".join(x[field] for field in x if field in fields) for x in (before, after))
    return f"{first}{place}{last}\n"


@pytest.mark.parametrize("seed", range(60))
def test_any_choice_of_fields(tmp_path, seed):
    random = Random(seed)
    share, has_stacks = random.choice([0.2, 0.5, 0.8]), random.random() < 0.5
    fields = {field for field in FIELDS if random.random() < share}
    id_width, address = random.choice([5, 7]), random.choice([0x401136, 0x7F12AB34CD56])
    text, stacks, tids = "", Counter(), Counter()
    for step in range(12):
        tid = random.choice(list(THREADS))
        stack = tuple(random.choices(SYMBOLS, k=random.randint(2, 4) if has_stacks else 1))
        start = printed_start(fields, tid, 98 + step, has_stacks, id_width)
        if random.random() < 0.2:
            text += f"{start}PERF_RECORD_NAMESPACES 9/9 - nr_namespaces: 7\n\t\t[0/net: 7/0xef]\n"
        text += start + printed_sample(fields, stack, address)
        stacks[tuple(map(short, stack))] += 1
        tids[tid] += 1
    text = text.expandtabs() if random.random() < 0.2 else text
    (path := tmp_path / "perf.txt").write_text(text, newline=random.choice(["\n", "\r\n"]))

    recording = Recording(path)
    assert recording.stacks() == stacks, text
    if fields >= {"period", "event"}:
        assert recording.table("functions").totals["time"] == 12 * PERIOD
    threads = recording.rows("threads")
    if "tid" in fields:
        assert {row["thread_id"]: row["inclusive_samples"] for row in threads} == tids
    if "comm" in fields:
        assert set(recording.profile.threads.name) == {THREADS[tid] for tid in tids}


def flat(*events, times=None):
    return "".join(
        f"{'app':>16}    12 {time:12.6f}: {1000:10} {event}:  {0x401136:16x} main (/opt/app)\n"
        for event, time in zip(events, times or range(5, 5 + len(events)), strict=True)
    )


@pytest.mark.parametrize(
    ("events", "time"),
    [
        (("cpu-clock", "task-clock"), 1000),
        (("cpu-clock", "cpu-clock:u"), 1000),
        (("cpu-clock:u", "cpu-clock:k"), 2000),
        (("cpu-clock/period=1000/u",) * 2, 2000),
    ],
)
def test_time_counts_once(shop, events, time):
    assert shop.folded(flat(*events)).table("functions").totals["time"] == time


def test_what_the_file_lacks_is_said(shop):
    lost = "app    12     9.000000: PERF_RECORD_LOST lost 31\n"
    assert "lost 31" in shop.folded(flat("cycles") + lost).warnings
    assert "+ip" in shop.folded("app    12     9.000000: cycles:\n").warnings
    steps = flat(*["cycles"] * 4, times=[0, 0.002, 0.001, 0.002])
    assert "--deltatime" in shop.folded(steps).warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (flat("cycles") + "Processed 9 events\n", "line 2"),
        (TEXT[: TEXT.index("ain (")], "cut short"),
    ],
)
def test_a_broken_file_is_refused(shop, text, cause):
    with pytest.raises(CutawayError, match=cause):
        shop.folded(text).stacks()


@needs("perf")
def test_what_perf_itself_prints(shop):
    program = shop.compile("int main(void) { burn(0.05); }", "-fno-omit-frame-pointer")
    if shop.run(
        "perf",
        "record",
        "-N",
        "-g",
        "--user-callchains",
        "-e",
        "cpu-clock:u",
        "-o",
        "data",
        program,
    ).returncode:
        unavailable("leave to record with perf")
    truth = Recording(shop.folder / "data").function("burn")["exclusive_samples"]
    for options in (
        "-F ip,sym",
        "-F tid,period,ip,sym -G",
        "-F +misc,-comm,-dso --ns --show-task-events --show-mmap-events",
    ):
        printed = shop.run("perf", "script", "--no-inline", "-i", "data", *options.split()).stdout
        (path := shop.folder / "printed").write_text(printed)
        assert Recording(path).function("burn")["exclusive_samples"] == truth
