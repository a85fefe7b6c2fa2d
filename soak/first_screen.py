"""Judging a first screen by what the program says of itself (see programs/plants.py)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import cutaway

TOLERANCE = 0.2
# Any line may keep this much, because a library loads more of itself when it is first called.
_LAZY_IMPORT_BYTES = 5e6

_COLUMNS = {
    "cpu": "inclusive_time",
    "wall": "inclusive_time",
    "calls": "inclusive_elapsed_time",
    "contention": "inclusive_blocked_time",
}
_KEPT_FIGURES = {
    "growth": "live_bytes_at_end",
    "holds": "live_bytes_at_end",
    "resident_growth": "resident_growth",
}
_NEGATIVE = re.compile(r"(?<![\w)])[-−]\d[\d.,]*(%| ([kMG]?B|[nµm]?s)\b)")
_IMPORT = re.compile(r"(^|`)(import|from) ")


class Check(StrEnum):
    LINE = "names the wrong line"
    FIGURE = "gives a wrong figure"
    COUNT = "miscounts calls"
    UNTOUCHED = "calls written memory untouched"
    ALL_CLEAR = "gives an all-clear"
    CLAIM = "says something false"


Fault = tuple[Check, str]
Row = dict[str, Any]


@dataclass
class Truth:
    """What a program has printed."""

    costs: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each method, by `file:line`."""
    calls: Counter[str] = field(default_factory=Counter)
    result: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, output: str, file_name: str) -> "Truth":
        truth = cls()
        for line in output.splitlines():
            match line.split():
                case ["planted", method, number, amount]:
                    truth.costs[method][f"{file_name}:{number}"] += int(amount)
                case ["called", function, times]:
                    truth.calls[function] += int(times)
                case _:
                    truth.result.append(line)
        return truth


@dataclass(frozen=True)
class FirstScreen:
    method: str
    text: str
    """As `record` printed it."""
    findings: list[Row]
    rows: list[Row]
    calls: Counter[str]
    """Of the user's functions, by their short names."""

    @classmethod
    def read(cls, text: str, profile: cutaway.Profile) -> "FirstScreen":
        (method,) = profile.methods
        summary, calls = profile.view("summary"), Counter[str]()
        if method == "calls":
            for row in profile.view("functions", columns="function_name,function_role,calls").rows:
                if row["function_role"] == "user":
                    name = re.split(r"\.|::", row["function_name"].partition("(")[0])[-1]
                    calls[name] += row["calls"]
        return cls(method, text, summary.findings, summary.rows, calls)


def judge(screen: FirstScreen, truth: Truth) -> list[Fault]:
    costs = truth.costs[screen.method]
    faults = [*_impossible_numbers(screen.text), *_false_findings(screen.findings, costs)]
    if screen.method == "memory":
        faults += _kept_lines(screen.findings, costs)
    elif costs:
        # Under wall, the framework's line is mere waiting for work, and must not lead.
        exempt = Counter[str]() if screen.method == "wall" else truth.costs["framework"]
        rows = {place: row for place, row in _lines(screen).items() if place not in exempt}
        pools = truth.costs["running"] if screen.method == "wall" else Counter[str]()
        faults += _costly_lines(rows, _COLUMNS[screen.method], costs, pools)
    if screen.method == "calls":
        faults += _suspended_lines(screen.findings, truth.costs["suspension"])
        faults += [
            (Check.COUNT, f"{function} has {screen.calls[function]:,} calls of {times:,}")
            for function, times in truth.calls.items()
            if screen.calls[function] != times
        ]
    return faults


def _names(text: str, location: str) -> bool:
    return bool(re.search(rf"\b{re.escape(location)}\b", text))


def _lines(screen: FirstScreen) -> dict[str, Row]:
    """The user's lines on the screen, in order. Imports cost what they cost, and are left out."""
    return {
        row["location"]: row
        for row in screen.rows
        if row["section"] == "lines"
        and _names(screen.text, row["location"])
        and not _IMPORT.match((row["source_text"] or "").strip())
    }


def _costly_lines(
    rows: dict[str, Row], column: str, costs: Counter[str], pools: Counter[str]
) -> Iterator[Fault]:
    """The costliest planted line must lead, and those that come near it must have their figures.

    Each thread of a pool counts, so its line has at least the elapsed time, and may lead by that.
    `pools` has the running time of those lines."""
    # The program's own clock includes the probes, which Cutaway leaves out.
    expected = {
        location: cost - (rows.get(location, {}).get("inclusive_probe_overhead") or 0)
        for location, cost in costs.items()
    }
    costliest = max(expected, key=expected.__getitem__)
    first = next(iter(rows), "no line")
    if first not in pools and expected.get(first, 0) < expected[costliest] * (1 - TOLERANCE):
        yield Check.LINE, f"{first} leads, and not {costliest}"
    for location, cost in expected.items():
        if cost < expected[costliest] / 2:
            continue
        if location not in rows:
            yield Check.LINE, f"{location} is absent, and took {cost / 1e6:.0f} ms"
        elif running := pools[location]:
            shown, whole = rows[location]["running_time"], rows[location][column]
            if abs(shown - running) > running * TOLERANCE or whole < cost * (1 - TOLERANCE):
                yield Check.FIGURE, f"{location} ran {shown / 1e6:.0f} ms of {running / 1e6:.0f}"
        elif abs((shown := rows[location][column]) - cost) > costs[location] * TOLERANCE:
            yield Check.FIGURE, f"{location} has {shown / 1e6:.0f} ms of {cost / 1e6:.0f}"


def _suspended_lines(findings: list[Row], costs: Counter[str]) -> Iterator[Fault]:
    for location, cost in costs.most_common(1):
        shown = [
            each["figures"]["suspended_time"]
            for each in findings
            if each["kind"] == "suspended" and _names(each["text"], location)
        ]
        if not shown:
            yield Check.LINE, f"no finding names {location}, suspended for {cost / 1e6:.0f} ms"
        elif abs(shown[0] - cost) > cost * TOLERANCE:
            yield Check.FIGURE, f"{location} has {shown[0] / 1e6:.0f} ms of {cost / 1e6:.0f}"


def _kept_lines(findings: list[Row], costs: Counter[str]) -> Iterator[Fault]:
    for location, kept in costs.items():
        shown = [
            each["figures"][_KEPT_FIGURES[each["kind"]]]
            for each in findings
            if each["kind"] in _KEPT_FIGURES and _names(each["text"], location)
        ]
        if not shown:
            yield Check.LINE, f"no finding names {location}, which keeps {kept / 1e6:.0f} MB"
        elif abs(shown[0] - kept) > kept * TOLERANCE:
            yield Check.FIGURE, f"{location} has {shown[0] / 1e6:.0f} MB of {kept / 1e6:.0f}"


def _impossible_numbers(text: str) -> Iterator[Fault]:
    if negative := _NEGATIVE.search(text):
        yield Check.CLAIM, f"a negative amount, {negative[0]}"
    for share in re.findall(r"([\d,]+)%", text.partition("Self-check:")[2]):
        if int(share.replace(",", "")) > 100:
            yield Check.CLAIM, f"a share of {share}% in the self-check"


def _false_findings(findings: list[Row], costs: Counter[str]) -> Iterator[Fault]:
    """Every program of the corpus is healthy, waits for one lock, and grows only where it says."""
    for finding in findings:
        text, figures = finding["text"], finding["figures"]
        is_planted = any(_names(text, location) for location in costs)
        match finding["kind"]:
            case "deadlock":
                yield Check.CLAIM, text
            case "no_lock_waits":
                yield Check.ALL_CLEAR, text
            case "reserves" if is_planted:
                yield Check.UNTOUCHED, text
            case "growth" if not is_planted and not _IMPORT.search(text):
                if figures["steady_growth"] > _LAZY_IMPORT_BYTES:
                    yield Check.CLAIM, text
            case "lock" if not is_planted and not text.startswith("The GIL"):
                if figures["blocked_time"] > costs.total():
                    yield Check.CLAIM, text
