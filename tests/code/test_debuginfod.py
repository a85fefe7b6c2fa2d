"""Debug files from a server of the test's own."""

import base64
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import wait_until

from cutaway.symbols.debuginfod_client import Fetching

BUILD_ID, OF_IDLE = "ab" * 20, "cd" * 20
SOURCE = """
    static KEEP void hidden_work(void) {
        for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
            for (volatile int i = 0; i < 100000; i++);
    }
    int main() { hidden_work(); }
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        build_id = self.path.split("/")[2]
        self.server.asked.append((build_id, self.headers["Authorization"]))
        if self.server.hangs:
            self.server.is_over.wait()
            return
        content = self.server.files.get(build_id, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content) + self.server.withheld))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(shop, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.files, server.withheld = [], {}, 0
        server.hangs, server.is_over = False, threading.Event()
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://me:s3cret@127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(shop.folder / "cache"))
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(shop.folder / "cache/debuginfod"))
        monkeypatch.setenv("no_proxy", "*")
        yield server
        server.is_over.set()
        server.shutdown()
        thread.join()


def _stripped(shop, *flags):
    binary = shop.compile(SOURCE, f"-Wl,--build-id=0x{BUILD_ID}", *flags)
    whole = binary.read_bytes()
    assert shop.run("strip", binary).returncode == 0
    return binary, whole


def _names(run):
    return {row["function_name"] for row in run.rows("functions")}


def test_a_stripped_program_is_named_by_the_server(shop, server, monkeypatch):
    flags = ["-shared", "-nostartfiles", f"-Wl,--build-id=0x{OF_IDLE}", "-s"]
    idle = shop.compile("void unused(void) {}", *flags, name="idle.c", output="libidle.so")
    binary, server.files[BUILD_ID] = _stripped(shop, "-Wl,--no-as-needed", idle)

    run = shop.record(binary)
    assert run.function("hidden_work")["source_file_name"] == "prog.c"
    assert run.result.stderr.startswith(f"cutaway: asking 127.0.0.1:{server.server_port} for")
    assert run.result.stderr.count("\n") == 1
    assert (BUILD_ID, f"Basic {base64.b64encode(b'me:s3cret').decode()}") in server.asked
    assert OF_IDLE not in dict(server.asked)
    assert "s3cret" not in run.result.stderr + str(run.profile.run)
    kept = [path for path in (shop.folder / "cache").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in path.read_bytes() for path in kept)

    assert "hidden_work" in _names(shop.record(binary))
    assert len(server.asked) == len(dict(server.asked))  # nor was a miss asked for again
    server.asked.clear()
    monkeypatch.delenv("DEBUGINFOD_URLS")
    assert "hidden_work" not in _names(shop.record(binary))
    assert not server.asked


def _fetch(build_id):
    fetching = Fetching({build_id: "prog"})
    fetching.run(tell=lambda _: None)
    assert not fetching.has_fetched
    assert "s3cret" not in str(fetching.problems)
    return " ".join(fetching.problems)


def test_nothing_unfit_is_kept_and_no_wait_is_repeated(shop, server, monkeypatch):
    _, whole = _stripped(shop)
    server.files = {BUILD_ID: whole, OF_IDLE: whole, "ef" * 20: b"\x7fELF and no more"}
    assert "not of this build" in _fetch(OF_IDLE)
    assert "not of this build" in _fetch("ef" * 20)
    server.withheld = 1
    assert "broke off" in _fetch(BUILD_ID)
    monkeypatch.setenv("DEBUGINFOD_MAXSIZE", "100")
    assert "DEBUGINFOD_MAXSIZE" in _fetch(BUILD_ID)
    assert not any(path.stat().st_size for path in shop.folder.glob("cache/debuginfod/*/*"))

    server.hangs = True
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "1")
    assert "in time" in _fetch(BUILD_ID)
    assert _fetch(BUILD_ID) == ""
    monkeypatch.setenv("DEBUGINFOD_URLS", "nonsense://me:s3cret@127.0.0.1")
    assert "entry 1" in _fetch(BUILD_ID)


def test_an_interrupt_ends_the_wait_and_keeps_the_recording(shop, server):
    server.hangs = True
    recorder = shop.start(_stripped(shop)[0], env=os.environ | {"DEBUGINFOD_TIMEOUT": "0"})
    wait_until(lambda: server.asked)
    recorder.send_signal(signal.SIGINT)
    assert "Recorded in run.cutaway" in recorder.communicate(timeout=20)[1]
    assert recorder.returncode == 0
