"""Tables on stdout, in each format."""

import codecs
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from cutaway.cli.options import OutputFormat
from cutaway.cli.remarks import remark
from cutaway.model.spreadsheet import write_csv
from cutaway.tables.result import ViewTable
from cutaway.terminal.screen import Screen
from cutaway.terminal.summary import print_summary
from cutaway.terminal.view_table import print_table


def print_csv(names: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    write_csv(codecs.getwriter("utf-8")(sys.stdout.buffer), names, rows)


def print_json(head: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> None:
    """One object, with a row on each line."""
    encode = json.JSONEncoder(
        default=lambda v: float(v) if isinstance(v, Decimal) else str(v)
    ).encode
    sys.stdout.write(encode(head).removesuffix("}") + ', "rows": [')
    sys.stdout.writelines(f"{',' if n else ''}\n{encode(row)}" for n, row in enumerate(rows))
    sys.stdout.write("\n]}\n")


def print_view(table: ViewTable, output_format: OutputFormat, as_summary: bool = True) -> None:
    if output_format == "json":
        head = {"view": table.view, "method": table.method, "totals": table.totals}
        findings = [finding.as_json() for finding in table.findings]
        notes: dict[str, Any] = {"warnings": table.warnings, "findings": findings}
        if table.other_methods:
            notes["other_methods"] = [
                {
                    "method": each.method,
                    "totals": each.totals,
                    "self_check": each.facts["self_check"],
                    "rows": each.rows,
                }
                for each in table.other_methods
            ]
        print_json(head | notes | table.facts, table.iter_rows())
    elif output_format == "csv":
        print_csv(table.chosen, (row.values() for row in table.iter_rows()))
        remark(*table.warnings)
    elif table.view == "summary" and as_summary:
        print_summary(Screen(sys.stdout), table)
    else:
        print_table(Screen(sys.stdout), table)
