"""Rewrite the generated half of docs/reference.md from the registry and the catalogue."""

from pathlib import Path

from cutaway.query.filters import FILTERS
from cutaway.tables.columns import CATALOGUE
from cutaway.views.registry import VIEWS

PAGE = Path(__file__).resolve().parent.parent / "docs/reference.md"
MARK = "<!-- The rest is written by tools/write_reference.py. -->\n"


def page() -> str:
    lines = ["", "## Filter options", "", "| Option | In the API | Effect |", "|---|---|---|"]
    for name, declared in FILTERS.items():
        takes = declared.metavar and " " + declared.metavar.replace("|", "\\|")
        lines.append(f"| `{declared.option}{takes}` | `{name}` | {declared.meaning} |")
    lines += ["", "## Views", "", "| View | Shows | Options of its own |", "|---|---|---|"]
    for name, view in VIEWS.items():
        options = ", ".join(f"`--{option.replace('_', '-')}`" for option in view.options)
        lines.append(f"| `{name}` | {view.meaning} | {options} |")
    lines += ["", "## Columns", ""]
    lines += [
        "Each `inclusive_` or `exclusive_` column has a `_pct` twin: its share of the total.",
        "",
    ]
    lines += ["| Column | Unit | Meaning |", "|---|---|---|"]
    for column in CATALOGUE.values():
        if not (
            column.name.startswith(("inclusive_", "exclusive_")) and column.name.endswith("_pct")
        ):
            lines.append(f"| `{column.name}` | {column.unit} | {column.meaning} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
