"""A store in a real S3 server, and queries on a real Dask cluster."""

import json
import os
import pickle
import signal
import socket
import sys
import threading
from contextlib import ExitStack, closing
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mishaps
import pytest
from known_slices import piece, stretches, totals
from servers import BUCKET, KEY, SECRET, Dask, Seaweed, plain_environment, s3_environment
from support import CUTAWAY, needs, wait_until

from cutaway.always_on import delivery
from cutaway.always_on.courier import Courier
from cutaway.fleet import bucket, cluster, copies, extra
from cutaway.fleet.engines import engine_named
from cutaway.fleet.layout import new_recorder_id
from cutaway.fleet.listing import list_files
from cutaway.fleet.place_names import place_named
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.model.errors import CutawayError


def use_s3_at(endpoint, patch):
    for name in os.environ.keys() - plain_environment().keys():
        patch.delenv(name)
    for name, value in s3_environment(endpoint).items():
        patch.setenv(name, value)


@pytest.fixture
def dead_port():
    """It refuses connections, and no one else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def fill(place, *pieces, keep=None):
    told = []
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CLOSING_SECONDS", "TIDYING_SECONDS_AT_CLOSE"):
            patch.setattr(delivery, name, 100)
        courier = Courier(place, "web", new_recorder_id(), keep, None, told.append)
        for each in pieces:
            courier.send(each)
        courier.close()
    assert told == []


def check_that_a_bucket_is_written_joined_expired_and_read(shop, monkeypatch):
    place = place_named(f"s3://{BUCKET}/a folder/kept/")
    assert (place.entries(), pickle.loads(pickle.dumps(place))) == ([], place)
    assert SECRET.encode() not in pickle.dumps(place)
    fill(place, piece(0, command="other"))
    fill(place, piece(0), piece(1), keep=5 * 3600)
    fill(place, piece(340, 10), piece(350, 100), piece(361, 1000), keep=5 * 3600)
    assert stretches(place) == [(0, 1), (340, 351), (361, 362)]
    assert totals(place) == (1111, 4)

    names = [f"{host}.{n}.parquet" for host in "abc" for n in range(5 if host == "b" else 2)]
    for name in names:
        place.put(shop.write("content", name), f"pages/{name}")
    with monkeypatch.context() as patch:
        patch.setattr(bucket, "KEYS_IN_A_PAGE", 3)
        assert sorted(place.entries("pages")) == names
        patch.setattr(copies, "MOST_BYTES", 25)
        few = copies.Copies()
    for name in names:
        assert few.of(place, [f"pages/{name}"])[0].read_text() == name
    assert len(os.listdir(few.folder)) == 3
    with pytest.raises(FileNotFoundError):
        place.get("pages/none", shop.folder / "content")

    assert "no such bucket" in refusal_of(totals, place_named("s3://none"))
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "WRONG")
        said = refusal_of(totals, place)
    assert not any(word in said for word in ("WRONG", SECRET))


def check_that_a_recorder_writes_to_a_bucket_and_keeps_no_key(shop):
    place = place_named(f"s3://{BUCKET}/real")
    program = shop.script("burn(0.3); print(flush=True); input()")
    arguments = ("record", "--store", str(place), "--slice", "1", "--rate", "500")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), -1)
    recorder = shop.spawn(*CUTAWAY, *arguments, sys.executable, program, **pipes)
    recorder.stdout.readline()
    wait_until(lambda: list_files(place, Stretch()).names, 100)
    output = "".join(recorder.communicate("\n"))
    assert recorder.returncode == 0, output
    assert "app.py" in OpenStore(place).profile(Stretch()).run.command[-1]
    paths = [each.path for each in list_files(place, Stretch()).names]
    kept = [*map(Path, place.local_files(paths)), *Path(os.environ["XDG_STATE_HOME"]).rglob("*")]
    for text in (output.encode(), *(each.read_bytes() for each in kept if each.is_file())):
        assert KEY.encode() not in text
        assert SECRET.encode() not in text


def refusal_of(action, *arguments):
    with pytest.raises(CutawayError) as refusal:
        action(*arguments)
    assert "\n" not in str(refusal.value)
    return str(refusal.value)


TRUTH = (15 * 101, 10)


def check_what_workers_lack(engine, folder, monkeypatch):
    only_here = Folder(Path("/proc/self/cwd/store"))
    assert "workers cannot see the files" in refusal_of(totals, only_here, engine)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "own_version", lambda: "0.0.0")
        assert "install 0.0.0 there" in refusal_of(totals, folder, engine)
    engine._client.run(mishaps.hide, "cutaway.fleet.cluster")
    assert "lacks Cutaway" in refusal_of(totals, folder, engine)
    engine._client.run(mishaps.show_again)


def check_the_command_line(shop, address):
    arguments = ("report", "store", "--view", "functions", "--label", "host=db", "--format", "json")
    result = shop.cutaway(*arguments, "--engine", address)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["rows"][0]["exclusive_samples"] == 1500


def check_killed_workers(engine, workers, place, marker, monkeypatch):
    share = engine.map
    engine.map = lambda work, batches: share(partial(mishaps.die_once, marker, work), batches)
    assert totals(place, engine) == TRUTH
    wait_until(lambda: {each.poll() for each in workers} == {None, -signal.SIGKILL})
    monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0)
    marker.unlink()
    assert "has no workers" in refusal_of(totals, place, engine)


@needs("weed")
@pytest.mark.timeout(300)
def test_real_servers(shop, monkeypatch):
    """It is one test, so that they start only once. What needs no bucket comes first."""
    with ExitStack() as stack:
        seaweed = stack.enter_context(closing(Seaweed(shop)))
        use_s3_at(seaweed.endpoint, monkeypatch)
        monkeypatch.chdir(shop.folder)
        dask = Dask(shop)
        folder, remote = Folder(Path("store")), place_named(f"s3://{BUCKET}/fleet")
        for host, weight in (("web", 1), ("db", 100)):
            fill(folder, *(piece(m, weight * (m + 1), host=host) for m in range(5)))

        dask.wait()
        engine = stack.enter_context(closing(engine_named(dask.address)))
        assert "has no workers" in refusal_of(totals, folder, engine)
        workers = [dask.add_worker(), dask.add_worker()]
        wait_until(lambda: len(engine._client.nthreads()) == 2, 100)
        assert (engine.batch_count(10), totals(folder), totals(folder, engine)) == (2, TRUTH, TRUTH)
        check_the_command_line(shop, dask.address)
        check_what_workers_lack(engine, folder, monkeypatch)

        seaweed.wait()
        check_that_a_bucket_is_written_joined_expired_and_read(shop, monkeypatch)
        check_that_a_recorder_writes_to_a_bucket_and_keeps_no_key(shop)
        for name in list_files(folder, Stretch()).names:
            remote.put(folder.root / name.path, name.path)
        assert totals(remote) == totals(remote, engine) == TRUTH
        check_killed_workers(engine, workers, remote, shop.folder / "died", monkeypatch)


def test_a_scheduler_that_is_not_there(dead_port):
    address = f"tcp://127.0.0.1:{dead_port}"
    assert f"no Dask scheduler answers at {address}" in refusal_of(engine_named, address)


def test_addresses_that_are_refused_and_never_repeated(monkeypatch):
    for address in (
        "s3://key:hunter2@b/f",
        "s3://key:a/hunter2@b",
        "s3://b?secret=hunter2",
        "s3://",
    ):
        assert "hunter2" not in refusal_of(place_named, address)
    assert "cannot be at https://; give" in refusal_of(
        place_named, "https://me:hunter2@127.0.0.1/f"
    )
    for address in (
        "tcp://me:hunter2@127.0.0.1:1",
        "spark://127.0.0.1:1",
        "tcp://127.0.0.1:99999",
        "",
    ):
        assert refusal_of(engine_named, address).endswith("scheduler: tcp://HOST:PORT")
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    for action, address in ((place_named, "s3://b"), (engine_named, "tcp://127.0.0.1:1")):
        assert refusal_of(action, address).endswith("run: pip install 'cutaway[fleet]'")


def test_a_bucket_that_is_down_and_no_look_for_metadata(dead_port, monkeypatch):
    use_s3_at(f"http://me:hunter2@127.0.0.1:{dead_port}", monkeypatch)
    place = place_named("s3://b/f")
    said = refusal_of(totals, place)
    assert said.startswith("cannot read s3://b/f: ")
    assert not any(word in said + place.identity for word in ("hunter2", KEY, SECRET))

    asked = []

    class Metadata(BaseHTTPRequestHandler):
        def do_PUT(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_PUT  # noqa: N815

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Metadata) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            monkeypatch.setenv(
                "AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{mock.server_port}/"
            )
            monkeypatch.setenv("AWS_METADATA_SERVICE_TIMEOUT", "60")
            for name in ("AWS_EC2_METADATA_DISABLED", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
                monkeypatch.delenv(name)
            assert ("no credentials" in refusal_of(totals, place), asked) == (True, [])
            monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
            assert "no credentials" in refusal_of(totals, place)
            assert asked
        finally:
            mock.shutdown()
