import csv
import io
import json
import os
import re
import sys

import pytest
from support import CUTAWAY

from cutaway.views.registry import VIEWS

EXAMPLE = "main;a;b 4\nmain;a;a;b 3\nmain;a 2\nmain;b 1\n"


def test_record_summarises_on_stderr_and_report_finds_the_file(shop):
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    shop.script("def slow(): burn(0.2)\nslow()\nprint('done')")
    result = shop.cutaway("record", "app.py", env=environment)
    assert (result.stdout, result.returncode) == ("done\n", 0)
    for expected in ("python3 app.py", "for _ in range(20_000", "app.slow", "Self-check"):
        assert expected in result.stderr
    assert len(list(shop.folder.glob("app-*.cutaway"))) == 1
    suggestion = re.search("Next: cutaway (.*)", result.stderr)[1]
    assert "def burn" in shop.cutaway(*suggestion.split()).stdout
    assert "app.slow" in shop.cutaway("report").stdout


def test_json_and_csv_hold_the_same_rows(shop):
    view = ["report", shop.write("x", EXAMPLE), "--view", "caller-callee", "--function", "a"]
    report = json.loads(shop.cutaway(*view, "--format", "json").stdout)
    assert (report["view"], report["totals"]) == ("caller-callee", {"samples": 10})
    wanted = ("type", "function_name", "inclusive_samples", "exclusive_samples")
    rows = [" ".join(str(row[name]) for name in wanted) for row in report["rows"]]
    assert rows == ["1 main 9 2", "1 a 3 0", "0 a 9 2", "2 b 7 7", "2 a 3 0"]
    table = csv.DictReader(io.StringIO(shop.cutaway(*view, "--format", "csv").stdout))
    assert [" ".join(row[name] for name in wanted) for row in table] == rows


def test_names_stay_text(shop):
    view = ["report", shop.write("x", "=cmd();\x1b[2Jwipe 1\n"), "--view", "functions"]
    assert "\x1b" not in shop.cutaway(*view).stdout
    cells = shop.cutaway(*view, "--format", "csv", "--columns", "function_name").stdout
    assert cells.split() == ["function_name", "\\x1b[2Jwipe", "'=cmd()"]


def test_tables_fit_the_terminal(shop):
    path = shop.write("x", f"main;{'long_' * 60};{'幅' * 90} 3\n")
    printed = shop.cutaway(
        "report", path, "--view", "call-tree", env=os.environ | {"COLUMNS": "80"}
    )
    assert max(len(line) + line.count("幅") for line in printed.stdout.splitlines()) <= 80


def test_sql(shop):
    path = shop.write("x", EXAMPLE)
    query = (
        "SELECT name, sum(samples) AS n FROM samples JOIN stacks ON stack = stacks.id JOIN frames"
        " ON frame = frames.id JOIN functions ON function = functions.id GROUP BY 1 ORDER BY 1"
    )
    assert shop.cutaway("sql", path, query, "--format", "csv").stdout == "name,n\na,2\nb,8\n"
    assert "the tables are" in shop.refusal("sql", path, "SELECT * FROM nothing")


def test_doctor_names_what_a_sandbox_denies(shop):
    report = shop.run(*shop.sandbox(), *CUTAWAY, "doctor").stdout
    assert "EPERM" in report
    assert "perf_event" in report


def test_completion_offers_every_view(shop):
    words = {"COMP_WORDS": "cutaway report --view ", "COMP_CWORD": "3"}
    result = shop.cutaway(env=os.environ | words | {"_CUTAWAY_COMPLETE": "bash_complete"})
    assert result.stdout.split() == [f"plain,{view}" for view in VIEWS]
    assert "_CUTAWAY_COMPLETE=bash_complete" in shop.cutaway("--show-completion", "bash").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report"], "no recording"),
        (["report", "gone"], "No such file"),
        (["report", "--x"], "--x"),
    ],
)
def test_mistakes_get_one_line(shop, arguments, cause):
    assert cause in shop.refusal(*arguments)
