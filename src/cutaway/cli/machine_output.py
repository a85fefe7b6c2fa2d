"""CSV and JSON, on stdout."""

import codecs
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from cutaway.model.spreadsheet import write_csv
from cutaway.model.text import printable
from cutaway.views.table import ViewTable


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


def print_view_csv(table: ViewTable) -> None:
    print_csv(table.chosen, (row.values() for row in table.iter_rows()))
    for warning in table.warnings:
        print(f"cutaway: {printable(warning)}", file=sys.stderr)


def print_view_json(table: ViewTable) -> None:
    head = {"view": table.view, "method": table.method, "totals": table.totals}
    print_json(head | {"warnings": table.warnings} | table.facts, table.iter_rows())
