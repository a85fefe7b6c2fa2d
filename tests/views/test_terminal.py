"""What the terminal draws."""

import io
import sys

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
