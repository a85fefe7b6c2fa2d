import base64
import io
import os
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from email.utils import formatdate
from itertools import pairwise

import pytest
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceResponse,
)
from otlp_receiver import Message, Receiver, answer, hang_up, keep_silent, trickle
from support import ROOT, needs, wait_until

from cutaway.always_on import pushing
from cutaway.always_on.push_settings import push_settings
from cutaway.exports import otlp
from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError
from cutaway.model.time_slice import TimeSlice
from cutaway.query.query import Query
from cutaway.store.memory import MemoryStore
from cutaway.views.engine import Views

SECRET = "hunter2"
SETTING = "OTEL_EXPORTER_OTLP_"


@pytest.fixture(scope="module")
def piece():
    profile = open_profile(ROOT / "tests/recordings/v2-cpu.cutaway")
    return TimeSlice(profile, 0, profile.run.wall_time, round(profile.run.started_at * 1e9))


class Bench:
    def __init__(self, stack, monkeypatch):
        self._stack, self._monkeypatch, self.told = stack, monkeypatch, []

    def set(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(SETTING + name, str(value))

    def tune(self, **constants):
        for name, value in constants.items():
            self._monkeypatch.setattr(pushing, name, value)

    def receiver(self, *answers, **more):
        return self._stack.enter_context(Receiver(*answers, **more))

    def pusher(self, url):
        pusher = pushing.Pusher(url, self.told.append)
        self._stack.callback(pusher.close)
        return pusher

    def push(self, url, *pieces):
        pusher = self.pusher(url)
        for each in pieces:
            pusher.send(each)
        return pusher


@pytest.fixture
def bench(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        bench = Bench(stack, monkeypatch)
        # Only the tests of these limits may reach them, however slow the machine.
        bench.tune(FIRST_PAUSE=0.01, LONGEST_PAUSE=0.16, SECONDS_TO_CLOSE=60)
        bench.set(TIMEOUT=60_000)
        yield bench


def numbered(piece, count):
    return [replace(piece, began_at=number) for number in range(1, count + 1)]


def numbers_at(receiver):
    return [Message(post.content).profiles["cpu"].time_unix_nano for post in receiver.posts]


def status_with(text):
    """A google.rpc.Status."""
    return b"\x08\x03\x12" + bytes([len(text)]) + text.encode()


def test_a_slice_arrives_as_export_writes_it(bench, piece):
    receiver, file = bench.receiver().start(), io.BytesIO()
    otlp.write(Views(piece.profile).selection(Query()), file)
    idle = replace(piece, profile=replace(piece.profile, store=MemoryStore({})))
    later = replace(piece, begin=5, end=12, began_at=1000)
    bench.push(receiver.url, piece, idle, later).close()
    first, second = receiver.posts
    assert first.content == file.getvalue()
    assert first.path == "/v1development/profiles"
    assert first.headers["content-type"] == "application/x-protobuf"
    assert first.headers["content-encoding"] == "gzip"
    assert first.headers["user-agent"].startswith("Cutaway")
    assert first.port == second.port
    one, other = (Message(post.content).profiles["cpu"] for post in receiver.posts)
    assert (other.time_unix_nano, other.duration_nano) == (1000, 7)
    assert one.profile_id != other.profile_id
    assert bench.told == []


def test_what_may_pass_is_tried_again_ever_more_slowly(bench, piece):
    cut_short = answer(200, headers={"Content-Length": 9, "Connection": "close"})
    receiver = bench.receiver(*map(answer, (429, 502, 503, 504)), hang_up, cut_short).start()
    pusher = bench.push(receiver.url, *numbered(piece, 2))
    wait_until(lambda: len(receiver.posts) == 8)
    pusher.close()
    assert len({post.content for post in receiver.posts[:7]}) == 1
    assert numbers_at(receiver)[6:] == [1, 2]
    pauses = [b.arrived_at - a.arrived_at for a, b in pairwise(receiver.posts[:7])]
    least = [0.005, 0.01, 0.02, 0.04, 0.08, 0.08]
    assert all(pause >= its for pause, its in zip(pauses, least, strict=True))
    assert bench.told == [
        f"The OTLP receiver at {receiver.url} takes no slices for now (HTTP 502 Bad Gateway).",
        f"The OTLP receiver at {receiver.url} takes slices again.",
    ]


def test_retry_after_in_seconds_and_as_a_date(bench, piece, monkeypatch):
    resting, rest = [], pushing.Pusher._rest

    def note_and_rest(pusher, *seconds):
        resting.append(pusher)
        return rest(pusher, *seconds)

    monkeypatch.setattr(pushing.Pusher, "_rest", note_and_rest)
    date = int(time.time()) + 2
    words = ["1", formatdate(date, usegmt=True), "soon", "9" * 500]
    receivers = [bench.receiver(answer(503, headers={"Retry-After": x})).start() for x in words]
    pushers = [bench.push(each.url, piece) for each in receivers]
    # If it is closed before it has the answer, that try is its last.
    wait_until(lambda: pushers[0] in resting)
    pushers[0].close()  # Even that does not hurry it.
    wait_until(lambda: [len(each.posts) for each in receivers] == [2, 2, 2, 1])
    assert receivers[0].posts[1].arrived_at >= receivers[0].posts[0].arrived_at + 0.99
    assert receivers[1].posts[1].arrived_at >= date - 0.01
    pushers[3].close()
    assert len(receivers[3].posts) == 1
    assert bench.told[-1].endswith("has not confirmed 1 of 1 slice.")


def test_what_is_refused_or_partly_taken_is_never_sent_again(bench, piece):
    def partly(count, text):
        partial = {"rejected_profiles": count, "error_message": text}
        return answer(
            200, ExportProfilesServiceResponse(partial_success=partial).SerializeToString()
        )

    elsewhere = bench.receiver().start()
    answers = [
        answer(400, status_with("bad\x1b[2J stack")),
        answer(400, status_with("another")),
        answer(413, b"too big\n", {"Content-Type": "text/plain"}),
        answer(500, b"\xff"),
        answer(307, headers={"Location": elsewhere.url}),
        answer(200, b"<html>"),
        answer(200, bytes((4 << 20) + 1)),
        partly(1, "too old"),
        partly(2, "too new"),
        partly(0, "deprecated"),
        partly(0, ""),
        answer(204, headers={"Connection": "close"}),
        answer(200),
    ]
    receiver = bench.receiver(*answers).start()
    bench.push(receiver.url, *numbered(piece, len(answers))).close()
    assert numbers_at(receiver) == list(range(1, len(answers) + 1))
    assert elsewhere.posts == []
    refused = "refused a slice, which is not sent again"
    assert [each.removeprefix(f"The OTLP receiver at {receiver.url} ") for each in bench.told] == [
        f"{refused} (HTTP 400 Bad Request: bad\\x1b[2J stack).",
        f"{refused} (HTTP 413 {receiver.RequestHandlerClass.responses[413][0]}: too big).",
        f"{refused} (HTTP 500 Internal Server Error).",
        f"{refused} (HTTP 307 Temporary Redirect, and redirects are not followed).",
        f"{refused} (its answer is not OTLP; check the URL).",
        f"{refused} (its answer is over 4 MiB).",
        "rejected part of a slice (1 profile: too old).",
        "warns: deprecated.",
        "has not confirmed 7 of 13 slices.",
    ]


def test_the_newest_slices_wait_for_a_receiver_that_is_down(bench, piece):
    bench.tune(MOST_SLICES=3)
    receiver = bench.receiver()
    pusher = bench.push(receiver.url, *numbered(piece, 5))
    wait_until(lambda: len(bench.told) == 2)
    receiver.start()
    wait_until(lambda: numbers_at(receiver)[-3:] == [3, 4, 5])
    pusher.close()
    assert len(receiver.posts) <= 4  # One that was dropped may have been on its way.
    for words in ("too far behind", "(Connection refused)", "takes slices again", "not confirmed"):
        assert sum(words in each for each in bench.told) == 1


def test_a_receiver_that_hangs_holds_up_nothing(bench, piece):
    bench.tune(SECONDS_TO_CLOSE=0.05, MOST_BYTES=1)
    bench.set(PROFILES_TIMEOUT=0)
    receiver = bench.receiver(then=keep_silent).start()
    pusher = bench.push(receiver.url, piece)
    wait_until(lambda: receiver.posts)
    pusher.send(piece)
    bench.tune(LARGEST_REQUEST=1)
    pusher.send(piece)
    pusher.send(replace(piece, began_at=-1))
    pusher.close()
    for words in ("too far behind", "no slice of over", "not be encoded", "not confirmed 4 of 4"):
        assert sum(words in each for each in bench.told) == 1
    assert len(receiver.posts) == 1


@pytest.mark.parametrize("slowly", [keep_silent, trickle])
def test_the_timeout_is_for_the_whole_request(bench, piece, slowly):
    bench.set(TIMEOUT=100)
    receiver = bench.receiver(then=slowly).start()
    bench.push(receiver.url, piece)
    wait_until(lambda: bench.told)
    assert bench.told[0].endswith("takes no slices for now (no answer in time).")


def test_headers_and_passwords_are_sent_and_never_shown(bench, piece):
    login = base64.b64encode(f"ann:{SECRET}/".encode()).decode()
    echo = status_with(f"{SECRET}/ {login} t0ken,2 qu3ry k1 work1")
    receiver = bench.receiver(answer(401, echo)).start()
    bench.set(
        HEADERS="Other=1",
        PROFILES_HEADERS="X-Key = Bearer%20t0ken%2C2,Short=k1,Content-Length=1",
        COMPRESSION="gzip",
        PROFILES_COMPRESSION="None",
        PROTOCOL="grpc",
        PROFILES_PROTOCOL="http/protobuf",
    )
    url = receiver.url.replace("//", f"//ann:{SECRET}%2F@") + "/ingest ü?key=qu3ry"
    bench.push(url, piece).close()
    (post,) = receiver.posts
    assert post.path == "/ingest%20%C3%BC?key=qu3ry"
    assert post.headers["authorization"] == f"Basic {login}"
    assert post.headers["x-key"] == "Bearer t0ken,2"
    assert not post.headers.keys() & {"other", "content-encoding"}
    assert Message(post.content).samples
    assert bench.told[0].startswith(f"The OTLP receiver at {receiver.url} refused")
    assert bench.told[0].endswith("Unauthorized: *** *** *** *** *** work1).")
    assert SECRET not in repr(push_settings(url))


@needs("openssl")
def test_certificates_on_both_sides(bench, piece, tmp_path):
    for name in ("server", "client"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        address = "-addext subjectAltName=IP:127.0.0.1"
        command = f"openssl {request} {files} {address}".split()
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    tls.load_verify_locations(tmp_path / "client.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    receiver = bench.receiver(tls=tls).start()
    bench.push(receiver.url, piece).close()
    assert "certificate verify failed" in bench.told[0]
    bench.set(CERTIFICATE=tmp_path / "server.pem")
    bench.push(receiver.url, piece).close()
    assert receiver.posts == []
    bench.set(CLIENT_CERTIFICATE=tmp_path / "client.pem", CLIENT_KEY=tmp_path / "client.key")
    bench.push(receiver.url, *numbered(piece, 2)).close()
    assert numbers_at(receiver) == [1, 2]


def test_addresses(bench):
    def address(url):
        settings = push_settings(url)
        return settings.host, settings.port, settings.target

    usual = "/v1development/profiles"
    bench.set(ENDPOINT="http://common.invalid:4318/base/")
    assert address("http://given.invalid/") == ("given.invalid", 80, usual)
    assert address("HTTPS://[::1]?a=b") == ("::1", 443, f"{usual}?a=b")
    assert address("env") == ("common.invalid", 4318, f"/base{usual}")
    bench.set(PROFILES_ENDPOINT="http://own.invalid")
    assert address("env") == ("own.invalid", 80, "/")


def test_what_could_never_work_is_refused_at_once(bench, monkeypatch):
    def refusal(url):
        with pytest.raises(CutawayError) as caught:
            push_settings(url)
        assert SECRET not in str(caught.value)
        return str(caught.value)

    for url in ("", "a:4318", "ftp://a", "http://", "http://a b", "http://a:0", "http://[a"):
        assert "a URL such as" in refusal(url)
    for url in (f"http://u:{SECRET}/x@a", f"http://u:12/{SECRET}@a", f"http://a:{SECRET}"):
        assert "a URL such as" in refusal(url)
    assert f"needs {SETTING}ENDPOINT" in refusal("env")
    for name, value in [
        (f"{SETTING}ENDPOINT", SECRET),
        (f"{SETTING}PROTOCOL", "grpc"),
        (f"{SETTING}PROFILES_PROTOCOL", "http/json"),
        (f"{SETTING}COMPRESSION", "zstd"),
        (f"{SETTING}TIMEOUT", "10s"),
        (f"{SETTING}HEADERS", f"Authorization: Bearer {SECRET}"),
        (f"{SETTING}HEADERS", f"a={SECRET}%0D%0Ab"),
        (f"{SETTING}HEADERS", f"Authorization: Basic {SECRET}=="),
        (f"{SETTING}CERTIFICATE", __file__),
        (f"{SETTING}CLIENT_CERTIFICATE", "missing.pem"),
        (f"{SETTING}CLIENT_KEY", __file__),
        ("OTEL_RESOURCE_ATTRIBUTES", f"a=b,{SECRET}"),
    ]:
        with monkeypatch.context() as changed:
            changed.setenv(f"{SETTING}ENDPOINT", "https://a.invalid")
            changed.setenv(name, value)
            assert name in refusal("env")


def test_the_check_loads_nothing_heavy(shop, bench):
    program = """
import sys
from cutaway.always_on.push_settings import push_settings
push_settings("http://a.invalid")
print(*sys.modules.keys() & {"numpy", "google", "ssl", "http"})
"""
    assert shop.run(sys.executable, "-c", program).stdout == "\n"
