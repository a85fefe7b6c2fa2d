import http.client
import json
import random
import signal
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import CUTAWAY

from cutaway.web.answers import Answers


def test_only_the_page_is_served_and_only_at_its_address(shop, serve):
    url = urlsplit(serve("open", shop.write("x", "main 1\n")))

    def status(path, **headers):
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    assert status(url.path) == status(url.path + "api/about") == 200
    assert status(url.path.rstrip("/")) == 307
    assert status(url.path, Host="other.example") == 400
    assert status("/wrong/api/about") == status("/%C3%A9/") == 403
    assert (
        status("/")
        == status(url.path + "../server.py")
        == status(url.path + str(shop.folder / "x"))
        == 404
    )
    assert (
        status(url.path + "api/table?from=soon") == status(url.path + "api/table?view=none") == 400
    )
    listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines()]
    assert f"0100007F:{url.port:04X}" in listening


def test_ctrl_c_ends_it_while_a_browser_stays_connected(shop):
    command = [*CUTAWAY, "open", shop.write("x", "main 1\n"), "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as viewer:
        url = urlsplit(viewer.stdout.readline().strip())
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            for _ in range(2):
                connection.request("POST", url.path + "api/table", "view=functions")
                assert json.load(connection.getresponse())["rows"][0]["function_name"] == "main"
            viewer.send_signal(signal.SIGINT)
            assert viewer.communicate(timeout=30) == ("", "Press Ctrl-C to stop.\n")
    assert viewer.returncode == 0


def test_an_export_has_source_text_only_when_asked(shop):
    recording = shop.record(
        sys.executable,
        shop.script("burn(0.1)  # a secret"),
        options="--method cpu,memory --embed-sources",
    )
    for options, expected in (([], False), (["--embed-sources"], True)):
        shop.cutaway("export", recording.path, "--to", "html", "-o", "page.html", *options)
        assert ("range(20_000" in (shop.folder / "page.html").read_text()) == expected
    assert "part of the command" in shop.refusal(
        "export", "run.cutaway", "--to", "html", "-o", "run.cutaway"
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_selection_counts_no_stack_twice(shop, seed):
    pick = random.Random(seed)
    stacks = [(pick.choices("abcde", k=pick.randint(1, 6)), pick.randint(1, 9)) for _ in range(40)]
    answers = Answers(
        shop.folded("".join(f"{';'.join(path)} {count}\n" for path, count in stacks)).profile
    )

    def selected(asked, rows):
        listed = answers.table(asked)["rows"]
        ids = ".".join(str(listed[row]["row"]) for row in rows)
        parts = answers.selected(asked | {"rows": ids})["parts"]
        return [listed[row] for row in rows], [part["value"] for part in parts]

    rows, totals = selected({"view": "functions"}, [0, 3])
    names = {row["function_name"] for row in rows}
    assert totals == [
        sum(n for path, n in stacks if names & set(path)),
        sum(n for path, n in stacks if path[-1] in names),
    ]
    rows, totals = selected({"view": "call-tree", "open": "0-999"}, [0, 1, 2])
    assert totals[0] == sum(row["inclusive_samples"] for row in rows if not row["level"])
    rows, totals = selected({"view": "caller-callee", "function": "a", "part": "2"}, range(2))
    callees = {row["function_name"] for row in rows}
    assert totals[0] == sum(
        n for path, n in stacks if any(x == "a" and y in callees for x, y in pairwise(path))
    )
