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
_BYTES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}
_SIZE = re.compile(rf"([\d.]+) ({'|'.join(_BYTES)})\b")
_NEGATIVE = re.compile(r"(?<![\w)])[-−]\d[\d.,]*(%| ([kMG]?B|[nµm]?s)\b)")
_IMPORT = re.compile(r"(^|`)(import|from) ")


class Check(StrEnum):
    LINE = "names the wrong line"
    FIGURE = "gives a wrong figure"
    COUNT = "miscounts calls"
    UNTOUCHED = "calls written memory untouched"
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


def judge(screen: str, profile: cutaway.Profile, truth: Truth) -> list[Fault]:
    (method,) = profile.methods
    costs = truth.costs[method]
    faults = list(_false_claims(screen, method, costs))
    if method == "memory":
        faults += _kept_lines(_findings(screen), costs)
    elif costs:
        # Under wall, the framework's line is mere waiting for work, and must not lead.
        exempt = {} if method == "wall" else truth.costs["framework"]
        rows = {place: row for place, row in _lines(screen, profile).items() if place not in exempt}
        faults += _costly_lines(rows, _COLUMNS[method], costs)
    if method == "calls":
        faults += _counts(profile, truth.calls)
    return faults


def _findings(screen: str) -> list[str]:
    """Each bullet, unwrapped."""
    return [" ".join(each.split()) for each in re.findall(r"^• (.*(?:\n  .*)*)", screen, re.M)]


def _names(text: str, location: str) -> bool:
    return bool(re.search(rf"\b{re.escape(location)}\b", text))


def _sizes(text: str) -> list[float]:
    return [float(number) * _BYTES[unit] for number, unit in _SIZE.findall(text)]


def _lines(screen: str, profile: cutaway.Profile) -> dict[str, Row]:
    """The user's lines on the screen, in order. Imports cost what they cost, and are left out."""
    return {
        row["location"]: row
        for row in profile.view("summary", method=profile.methods[0]).rows
        if row["section"] == "lines"
        and _names(screen, row["location"])
        and not _IMPORT.match((row["source_text"] or "").strip())
    }


def _costly_lines(rows: dict[str, Row], column: str, costs: Counter[str]) -> Iterator[Fault]:
    """The costliest planted line must lead, and those that come near it must have their figures."""
    # The program's own clock includes the probes, which Cutaway leaves out.
    expected = {
        location: cost - (rows.get(location, {}).get("inclusive_probe_overhead") or 0)
        for location, cost in costs.items()
    }
    costliest = max(expected, key=expected.__getitem__)
    first = next(iter(rows), "no line")
    if expected.get(first, 0) < expected[costliest] * (1 - TOLERANCE):
        yield Check.LINE, f"{first} leads, and not {costliest}"
    for location, cost in expected.items():
        if cost < expected[costliest] / 2:
            continue
        if location not in rows:
            yield Check.LINE, f"{location} is absent, and took {cost / 1e6:.0f} ms"
        elif abs((shown := rows[location][column]) - cost) > costs[location] * TOLERANCE:
            yield Check.FIGURE, f"{location} has {shown / 1e6:.0f} ms of {cost / 1e6:.0f}"


def _kept_lines(findings: list[str], costs: Counter[str]) -> Iterator[Fault]:
    for location, kept in costs.items():
        about_it = " ".join(each for each in findings if _names(each, location))
        if not about_it:
            yield Check.LINE, f"no finding names {location}, which keeps {kept / 1e6:.0f} MB"
        elif not any(abs(size - kept) <= kept * TOLERANCE for size in _sizes(about_it)):
            yield Check.FIGURE, f"{location} keeps {kept / 1e6:.0f} MB, but: {about_it}"


def _counts(profile: cutaway.Profile, calls: Counter[str]) -> Iterator[Fault]:
    rows = profile.view("functions", columns="function_name,function_role,calls").rows
    counted = Counter[str]()
    for row in rows:
        if row["function_role"] == "user":
            counted[row["function_name"].partition("(")[0].rpartition(".")[2]] += row["calls"]
    for function, times in calls.items():
        if counted[function] != times:
            yield Check.COUNT, f"{function} has {counted[function]:,} calls of {times:,}"


def _false_claims(screen: str, method: str, costs: Counter[str]) -> Iterator[Fault]:
    """Every program of the corpus is healthy, waits for a lock, and grows only where it says."""
    if negative := _NEGATIVE.search(screen):
        yield Check.CLAIM, f"a negative amount, {negative[0]}"
    self_check = screen.partition("Self-check:")[2]
    if any(int(share.replace(",", "")) > 100 for share in re.findall(r"([\d,]+)%", self_check)):
        yield Check.CLAIM, f"a share above 100% in{' '.join(self_check.splitlines()[:1])}"
    for finding in _findings(screen):
        is_planted = any(_names(finding, location) for location in costs)
        if finding.startswith("Reserves") and is_planted:
            yield Check.UNTOUCHED, finding
        if (
            finding.startswith("Deadlock")
            or (method == "contention" and finding.startswith("No thread waited"))
            or (_blames_a_line_for_growth(finding) and not is_planted)
        ):
            yield Check.CLAIM, finding


def _blames_a_line_for_growth(finding: str) -> bool:
    return (
        bool(re.match(r"Grows: \S+:\d+", finding))
        and not _IMPORT.search(finding)
        and max(_sizes(finding), default=0) > _LAZY_IMPORT_BYTES
    )
