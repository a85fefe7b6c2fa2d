"""What the terminal draws."""

import io
import sys

from support import ROOT, by_the_clock

from cutaway.terminal.screen import Cell, Screen
from cutaway.web.answers import Answers


def test_wide_and_combining_characters_keep_columns_straight(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    text = io.StringIO()
    names = ["abcd", "読込", "cafe\u0301", "読" * 30]
    Screen(text).grid([[Cell(name), Cell("1")] for name in names], is_number=[False, True])
    assert text.getvalue().splitlines() == [
        *(f"{name}{' ' * 35}1" for name in names[:3]),
        f"{'読' * 18}…  1",
    ]


def test_the_page_and_the_terminal_have_one_summary(shop, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    script = shop.script("kept = [bytearray(10_000) for _ in range(500)]")
    recording = shop.record(sys.executable, script, options="--method memory")
    text = shop.cutaway("report", recording.path).stdout
    summary = Answers(recording.profile).summary({})
    (part,) = summary["parts"]
    assert f"Self-check: {summary['self_check']}" in text
    assert part["title"] in text
    assert all(finding["text"] in text for finding in part["findings"])
    lines, functions, _ = part["sections"]
    assert lines["rows"][0]["source_text"] in text
    assert [each["title"] for each in functions["columns"] if each["unit"] != "text"] == [
        "Exclusive Bytes %",
        "Exclusive Bytes",
        "Inclusive Allocations",
        "Inclusive Live Bytes at Peak",
    ]


def test_a_summary_of_waits_fits_80_columns_with_its_source_text(shop, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    script = shop.script("""
        import os, select, threading
        lock = threading.Lock(); lock.acquire()
        lock.acquire(timeout=0.15)  # nobody ever releases this one
        time.sleep(0.15)
        select.select([os.pipe()[0]], [], [], 0.15)
        burn(0.1)
    """)
    recording = shop.record(sys.executable, script, options="--method wall")
    lines = shop.cutaway("report", recording.path).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    for words in (("report", "--view", "functions"), ("diff", recording.path, "--by", "line")):
        text = shop.cutaway(*words, recording.path).stdout
        assert max(map(len, text.splitlines())) <= 80
        assert "Too narrow for" in text
    with by_the_clock():
        assert any(" Sleep " in line and "  time.sleep(0.15)" in line for line in lines)
        assert any(" Lock " in line and "  lock.acquire(timeout=0.15" in line for line in lines)


def test_an_exec_is_no_further_process(shop):
    recording = shop.record("/bin/sh", "-c", "/bin/sleep 0.02 & wait; exec /bin/sleep 0.02")
    assert "2 processes · 2 threads" in shop.cutaway("report", recording.path).stdout


def test_a_span_that_used_no_cpu_points_to_wall(shop):
    script = shop.script("""
        import cutaway
        with cutaway.span("nap"): time.sleep(0.3)
        burn(0.05)
    """)
    findings = shop.record(sys.executable, script).table("summary").findings
    with by_the_clock():
        assert ["--method wall" in each.text for each in findings if each.kind == "span"] == [True]


def test_a_narrow_screen_keeps_the_count_of_calls(shop, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = shop.cutaway(
        "report", ROOT / "tests/recordings/v1-calls.cutaway", "--view", "functions"
    )
    assert "of Calls" in shown.stdout
    assert max(map(len, shown.stdout.splitlines())) <= 80
