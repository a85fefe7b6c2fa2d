"""`%%cutaway` in a real Jupyter kernel."""

import os
import sys

import pytest
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file
from support import Recording, by_the_clock


@pytest.fixture
def run(shop):
    """Runs a cell, and gives what it showed, raised and wrote to stderr."""
    file, _ = write_connection_file(
        str(shop.folder / "kernel.json"), transport="ipc", ip=str(shop.folder / "k"), key=b"key"
    )
    environment = os.environ | {"IPYTHONDIR": str(shop.folder)}
    shop.spawn(sys.executable, "-m", "ipykernel_launcher", "-f", file, env=environment)
    client = BlockingKernelClient(connection_file=file)
    client.load_connection_file()
    client.start_channels()

    def run(cell):
        seen = {"stderr": ""}

        def note(message):
            content = message["content"]
            seen.update(content.get("data", {}))
            if content.get("name") == "stderr":
                seen["stderr"] += content["text"]

        reply = client.execute_interactive(cell, output_hook=note, stop_on_error=False)
        return seen | {"raised": reply["content"].get("ename")}

    try:
        # A client that was made without a manager takes a slow start for a death.
        client.kernel_info(reply=True)
        client.wait_for_ready()
        assert run("%load_ext cutaway")["raised"] is None
        yield run
    finally:
        client.stop_channels()
        client.context.destroy()


def test_cells_are_recorded_and_shown(shop, run):
    shown = run("%%cutaway -o cell.cutaway\ntotal = sum(range(10**7))")
    assert (shown["raised"], shown["stderr"]) == (None, "")
    assert "total = sum(range(10**7))" in shown["text/html"]
    assert run("total")["text/plain"] == str(sum(range(10**7)))
    assert Recording(shop.folder / "cell.cutaway").rows("call-tree")[0]["name"] == "cell 2.<module>"

    shown = run("%%cutaway --method calls --view functions\nfor _ in range(321): sum(range(9999))")
    assert ">321<" in shown["text/html"]

    assert (
        run("%%cutaway\nsum(range(10**7))\nraise KeyboardInterrupt")["raised"]
        == "KeyboardInterrupt"
    )
    assert "sum(range(10**7))" in run("_profile")["text/plain"]


def test_a_cell_that_awaits_under_wall(shop, run):
    run("import asyncio, time\nasync def fetch(): await asyncio.sleep(0.4)")
    shown = run("%%cutaway --method wall -o cell.cutaway\nawait fetch()\ntime.sleep(0.2)\nx = 7")
    assert (shown["raised"], shown["stderr"], run("x")["text/plain"]) == (None, "", "7")
    recording = Recording(shop.folder / "cell.cutaway")
    with by_the_clock():
        assert recording.seconds_in("fetch") == pytest.approx(0.4, rel=0.1)
        assert "awaiting `asyncio.sleep(0.4)`" in shown["text/html"]


def test_failures_take_one_line_and_hide_no_exception(shop, run):
    for options in ("--method magic", "-o no/such", "-o 'open", "--view source"):
        shown = run(f"%%cutaway {options}\npass")
        assert shown["stderr"].startswith("UsageError: %%cutaway: "), shown
        assert shown["stderr"].count("\n") == 1

    (shop.folder / "gone").mkdir()
    shown = run("%%cutaway -o gone/x\nimport shutil; shutil.rmtree('gone'); 1 / 0")
    assert shown["raised"] == "ZeroDivisionError"
    assert shown["stderr"].startswith("%%cutaway: ")
