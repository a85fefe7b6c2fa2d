import re
import subprocess
import sys
from contextlib import closing
from functools import partial

from support import ROOT, Recording, wait_until
from terminal import BACK, ENTER, LEFT, RIGHT, Terminal

from cutaway.following import Following
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view

HOSTILE = "[b]x[/b]\x1b[2J"
TWO_PHASES = f"""
import os, sys, threading, time
def first(): burn(0.01); time.sleep(0.01)
def second(): time.sleep(0.02)
def stuck():
    with lock: pass
lock = threading.Lock()
lock.acquire()
for name in {HOSTILE!r}, "other":
    threading.Thread(target=stuck, name=name, daemon=True).start()
print("\\x1b[2Jbegun", sys.stdout.isatty(), flush=True)
while not os.path.exists("go"): first()
while not os.path.exists("stop"): second()
print("done", file=sys.stderr)
sys.exit(3)
"""


def seconds_shown(terminal):
    return re.search(r"· ([\d.]+ m?s) ·", terminal.screen.display[0])[1]


def test_a_command_from_start_to_end(shop):
    shop.script(TWO_PHASES)
    # However many functions of Python's start get a sample, the program's stay in sight.
    lines = 80
    with closing(Terminal(shop, "-o", "run.cutaway", sys.executable, "app.py", lines=lines)) as top:
        top.shows("with lock: pass", "def first()", "· live", "q end program")
        assert "begun True" not in top.text
        top.press("o", "begun True")
        top.press("o", "Your lines")

        # The cursor stays on its row when that moves, and a pause holds the figures.
        top.press("p", "paused")
        top.choose("def first()")
        paused_at = seconds_shown(top)
        (shop.folder / "go").touch()
        top.press("w", "Saved run.cutaway")
        top.press("r", "Time▲")
        top.until(lambda: "def first()" in top.cursor_row)
        top.press(LEFT, "Process", "Command")
        top.press(ENTER, "[b]x[/b]\\x1b[2J", "MainThread")
        top.choose("MainThread")
        top.press(ENTER, "thread MainThread", "app.first")
        top.until(lambda: "app.stuck" not in top.text)
        assert seconds_shown(top) == paused_at
        top.choose("app.first")
        top.press("p", "app.second")
        top.until(lambda: "app.first" in top.cursor_row)

        top.press("c", "Called by", "app.burn")
        top.press("p", "paused", "app.<module>")
        top.choose("app.burn")
        top.press("p", "· live")
        top.press(ENTER, "· app.burn ·")
        # The line above the rows can change before they do, and until then Enter does nothing.
        top.until(lambda: "app.<module>" not in top.text)
        top.press(ENTER, "def burn(seconds)")
        top.press(BACK * 3, "Function Name", "app.second")
        top.press("m", "cpu ·", "running", "app.burn")
        top.until(lambda: "Sleep" not in top.text)
        top.press("m", "wall ·")

        top.resize(150, 30)
        top.shows("Running", "f frames")
        top.resize(50, 12)
        top.until(
            lambda: top.screen.display[-1].startswith(" q end") and "app.first" in top.cursor_row
        )
        top.resize(80, lines)

        (shop.folder / "stop").touch()
        top.shows("exited with status 3", "q quit", "app.second")
        top.press("q")
        status, printed = top.ending()
    assert status == 3
    assert "Saved run.cutaway\r\n\x1b[2Jbegun True\r\ndone\r\nThe program exited" in printed
    names = {
        row["function_name"] for row in Recording(shop.folder / "run.cutaway").rows("functions")
    }
    assert {"app.first", "app.stuck"} <= names
    assert "app.second" not in names


def test_a_hung_process_shows_where_it_waits_and_runs_on(shop):
    shop.script("""
        import queue, threading
        def serve_forever(): queue.Queue().get()
        threading.Thread(target=serve_forever).start()
        print(flush=True)
        """)
    with shop.running(sys.executable, "app.py") as program:
        with closing(Terminal(shop, str(program.pid), "--rate", "50")) as top:
            top.shows("serve_forever()", "with idle", "Lock")
            top.press("i", "without idle", "Nothing")
            top.until(lambda: "serve_forever()" not in top.text)
            top.press("\x03")
            status, printed = top.ending()
        assert (status, program.poll()) == (0, None)
        assert printed.endswith(f"Process {program.pid} runs on.\r\n")


def test_quitting_interrupts_a_command_and_redirected_streams_stay(shop):
    shop.script("""
        import array, time
        kept = [array.array("b", [0]) * int(input()) for _ in range(1)]
        try: time.sleep(100)
        finally: print("cleaned up")
        """)
    with (
        shop.write("in", "50000000\n").open() as given,
        (shop.folder / "out").open("w") as out,
        closing(
            Terminal(
                shop, "--method", "wall,memory", sys.executable, "app.py", stdin=given, stdout=out
            )
        ) as top,
    ):
        top.shows("time.sleep(100)")
        top.press("mm", "memory ·", "kept = ")
        top.press(RIGHT * 5, "Type Name", "array.array")
        top.press("q")
        status, printed = top.ending()
    assert (status, (shop.folder / "out").read_text()) == (0, "cleaned up\n")
    assert re.search("Interrupting the program.*KeyboardInterrupt.*SIGINT", printed, re.DOTALL)


def test_refusals(shop):
    assert "needs a terminal" in shop.refusal("top", "touch", "made")
    assert not (shop.folder / "made").exists()
    with closing(Terminal(shop, "no-such-program")) as top:
        assert top.ending() == (127, "cutaway: no-such-program: command not found\r\n")


def test_kept_names_give_what_a_fresh_reading_gives(shop, monkeypatch):
    """The spool is small, so that ingest takes slices out between the readings."""
    monkeypatch.setenv("CUTAWAY_SPOOL_BYTES", str(2 << 20))
    shop.script("import sys\nfor line in sys.stdin: exec(line); print(flush=True)")
    recorder = shop.start(
        sys.executable, "app.py", options="-q --rate 10000", stderr=subprocess.DEVNULL
    )
    following = Following(shop.folder / "run.cutaway")

    def functions(profile):
        table = build_view(profile, Query("functions", frames="all"))
        names = ["function_name", "location", "function_role", "inclusive_samples"]
        return sorted(str(row) for row in table.iter_rows(names))

    for step in ("burn(0.1)", "import decimal, json; burn(0.3)", "json.dumps(1)"):
        print(step, file=recorder.stdin, flush=True)
        recorder.stdout.readline()
        following.read()
    # A last sample may fall between the two.
    fresh = partial(open_profile, shop.folder / "run.cutaway")
    wait_until(lambda: functions(following.read()) == functions(fresh()), 10)
    assert not following.is_finished
    recorder.communicate()
    assert following.read().run.exit_status == 0
    assert following.is_finished


def test_the_frame_names_the_rows_that_are_shown_until_others_come(shop):
    source = """
        import asyncio, io, sys
        from pathlib import Path
        from cutaway.loading import open_profile
        from cutaway.top.app import Orders, Top, Views, sheet_for
        Top.on_mount = lambda _: None  # Nothing is read or laid out.
        app = Top(Orders(["app"], None, "mixed", None), io.BytesIO())
        app._views, frames = Views(open_profile(Path(sys.argv[1]))), []
        def lay_out(): app._rows.show(sheet_for(app._views, app._place, app._lens, 80))
        def look():
            app._draw_frame()
            frames.append(" ".join(str(app._lines[name].render()) for name in ("heading", "scope")))
        async def press_keys():
            async with app.run_test() as pilot:
                lay_out(), look(), await pilot.press("m", "f"), look(), lay_out(), look()
        asyncio.run(press_keys())
        print(*frames, sep="\\n")
    """
    path = ROOT / "tests/recordings/v2-wall-contention-memory.cutaway"
    result = shop.run(sys.executable, shop.write("keys.py", source), path)
    assert result.returncode == 0, result.stderr
    before, meanwhile, after = result.stdout.splitlines()
    assert meanwhile == before
    assert "python frames" in after
