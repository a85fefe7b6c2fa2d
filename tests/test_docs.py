import re
import shlex
import sys
from pathlib import Path

import pytest
import write_reference
from support import ROOT, by_the_clock

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_COMMANDS = [
    page for page in PAGES if re.search(r"```(python|sh\n(.+\n)*cutaway)", page.read_text())
]


def test_the_reference_is_current():
    assert write_reference.PAGE.read_text() == write_reference.page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"]\(([^)#:]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.stem)
def test_every_command_runs(shop, page, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    for name in ("examples/service.py", "examples/shop.py"):
        shop.write(name, (ROOT / name).read_text())
    # The real one takes seconds to import pandas; the pages rely only on these names.
    shop.script(
        "def load_orders(): burn(0.05); return str(10**30)\nload_orders()", "examples/orders.py"
    )
    (shop.folder / "run.cutaway").write_bytes(
        (ROOT / "tests/recordings/v1-cpu.cutaway").read_bytes()
    )
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        lines = block.replace("\n  ", " ").splitlines()
        commands = [
            shlex.split(line, comments=True) for line in lines if line.startswith("cutaway ")
        ]
        for command in commands if language == "sh" else [["python", "-c", block]]:
            # These never end; their own tests run them.
            result = shop.run(
                *command[:2], *["--help"] * (command[1] in ("open", "top")), *command[2:]
            )
            assert result.returncode in (0, "--fail-over" in command), (command, result.stderr)


def test_the_example_runs(shop):
    recording = shop.record(sys.executable, ROOT / "examples/orders.py")
    with by_the_clock():
        assert recording.function("load_orders")["inclusive_time_pct"] > 10
