"""A finding: one thing that a recording shows, as data. Front ends only draw it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple


class Severity(IntEnum):
    NOTE = 0
    """Totals, charts and all-clears."""
    COST = 1
    """Where time or memory went."""
    PROBLEM = 2
    """What is seldom meant: steady growth, a stalled event loop, a starved thread."""
    FAILURE = 3
    """The program could not go on."""


class Step(NamedTuple):
    """A view to look at next, as in a Finding."""

    view: str
    options: Mapping[str, str] = {}
    method: str | None = None


@dataclass(frozen=True)
class Finding:
    kind: str
    """A fixed word that programs can test for, such as deadlock."""
    severity: Severity
    text: str
    """Whole sentences. Code stands between backticks."""
    figures: Mapping[str, int | float] = field(default_factory=dict)
    """The numbers in the text, in nanoseconds, bytes and counts."""
    view: str | None = None
    """The view that shows more."""
    options: Mapping[str, str] = field(default_factory=dict)
    """That view's options, as `report` spells them without the dashes. A flag's value is empty."""
    method: str | None = None
    """That view's method. The summary fills it in with its own."""
    is_chart: bool = False
    """The text is a chart in block characters, which a front end with a timeline leaves out."""

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "severity": self.severity.name.lower(),
            "text": self.text,
            # NumPy's numbers are not JSON's.
            "figures": {
                name: float(value) if isinstance(value, float) else int(value)
                for name, value in self.figures.items()
            },
            "method": self.method,
            "view": self.view,
            "options": dict(self.options),
            "is_chart": self.is_chart,
        }


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Those of one severity keep their order. What several methods find is given once."""
    by_text: dict[str, Finding] = {}
    for finding in findings:
        by_text.setdefault(finding.text, finding)
    return sorted(by_text.values(), key=lambda finding: -finding.severity)
