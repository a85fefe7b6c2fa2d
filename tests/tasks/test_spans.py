"""Requests, jobs, tests and blocks, against what each program knows of itself."""

import json
import shutil
import sys

import pytest
from pytest import approx
from support import by_the_clock, on_few_pythons

import cutaway


def counts(recording, **options):
    return {row["span_name"]: row["count"] for row in recording.rows("spans", **options)}


def row_of(recording, name, **options):
    (row,) = (each for each in recording.rows("spans", **options) if each["span_name"] == name)
    return row


WSGI = """
import json, threading, urllib.request, wsgiref.simple_server as simple
took = []
def shop(e, respond):
    start = time.perf_counter()
    time.sleep(0.2 if "slow" in e["PATH_INFO"] else 0.005)
    respond("200 OK", []); took.append(time.perf_counter() - start)
    return [b"ok"]
class Quiet(simple.WSGIRequestHandler):
    def log_message(*_): pass
server = simple.make_server("127.0.0.1", 0, shop, handler_class=Quiet)
thread = threading.Thread(target=server.serve_forever, args=[0.01]); thread.start()
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
for path in ["a"] * 9 + ["slow?token=hunter2"]:
    fetch(f"http://127.0.0.1:{server.server_port}/{path}").read()
server.shutdown(); print(json.dumps(took))
"""


@on_few_pythons
def test_wsgi_requests(shop, python):
    recording = shop.record(python, shop.script(WSGI), options="--method wall")
    row = row_of(recording, "app.shop")
    assert (counts(recording), row["span_kind"]) == ({"app.shop": 10}, "request")
    with by_the_clock():
        assert row["max_latency"] / 1e9 == approx(max(recording.printed), rel=0.05)
        assert row["inclusive_time"] == approx(row["total_latency"], rel=0.1)
    assert "hunter2" not in str(recording.table("summary").findings) + str(
        recording.rows("span-list")
    )


ASGI = """
import asyncio, sys, types
sys.modules["granian"] = module = types.ModuleType("granian"); exec(compile("", "", "exec"), vars(module))
async def service(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.wait_for(asyncio.sleep(scope["seconds"]), 0.05)
async def main():
    await service({"type": "lifespan"}, None, None)
    asked = [service({"type": "http", "seconds": each}, None, None) for each in (0, 0.01, 9)]
    await asyncio.gather(*asked, return_exceptions=True)
    await service({"type": "http", "seconds": 0}, None, None)
    await asyncio.sleep(0.3)
asyncio.run(main())
"""


@on_few_pythons
def test_asgi_requests_end_however_they_end(shop, python):
    recording = shop.record(python, shop.script(ASGI), options="--method wall")
    row = row_of(recording, "app.service")
    assert (counts(recording), row["open_count"]) == ({"app.service": 4}, 0)
    with by_the_clock():
        assert 50e6 < row["max_latency"] < 200e6


FASTAPI = """
import asyncio, functools, socket, threading, urllib.request, urllib.error, sys
import fastapi, uvicorn
app = fastapi.FastAPI()
@app.middleware("http")
async def middleware(request, call_next): return await call_next(request)
def session(): return 1
def audited(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs): return await function(*args, **kwargs)
    return wrapper
async def fetch_stock(): await asyncio.sleep(0.05)
@app.get("/checkout")
@audited
async def checkout(_=fastapi.Depends(session)): await fetch_stock()
@app.get("/report")
def report(_=fastapi.Depends(session)): burn(0.03)
@app.get("/health")
async def health(): return 1
listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error", loop=sys.argv[1], ws="none"))
def visit():
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    for path in ["health"] * 5 + ["checkout"] * 4 + ["report"] * 3:
        fetch(f"http://127.0.0.1:{listener.getsockname()[1]}/{path}").read()
    server.should_exit = True
threading.Thread(target=visit).start()
server.run([listener])
"""


@pytest.mark.parametrize(
    ("method", "loop"), [("wall", "uvloop"), ("cpu", "asyncio"), ("calls", "asyncio")]
)
def test_fastapi_requests_are_named_by_their_endpoints(shop, method, loop):
    recording = shop.record(
        sys.executable, shop.script(FASTAPI), loop, options=f"--method {method}"
    )
    assert counts(recording) == {"app.health": 5, "app.checkout": 4, "app.report": 3}
    cpu_time = {"wall": "running_time", "cpu": "inclusive_time", "calls": "inclusive_cpu_time"}[
        method
    ]
    with by_the_clock():
        assert row_of(recording, "app.report")[cpu_time] == approx(95e6, rel=0.25)
    if method == "wall":
        texts = [each.text for each in recording.table("summary").findings]
        text = next(each for each in texts if each.startswith("`checkout`"))
        with by_the_clock():
            assert "4 requests" in text
            assert "awaiting `asyncio.sleep(0.05)` at app.py" in text


STARLETTE = """
import asyncio, functools, anyio
from starlette import applications, background, middleware, responses, routing
from starlette.middleware.base import BaseHTTPMiddleware
def check_token(): pass
def audited(function):
    @functools.wraps(function)
    async def guard(request): check_token(); return await function(request)
    return guard
async def mail(): await asyncio.sleep(0.4)
@audited
async def signup(_): return responses.Response(background=background.BackgroundTask(mail))
async def rows():
    for _ in range(3): await asyncio.sleep(0.1); yield b"row"
@audited
async def export(_): return responses.StreamingResponse(rows())
async def search(_):
    for each in asyncio.as_completed([asyncio.sleep(0.3)]): await each
    async with anyio.create_task_group() as group: group.start_soon(indexes)
    return responses.Response()
async def indexes(): pass
async def passes(request, call_next): return await call_next(request)
routes = [routing.Route(f"/{each.__name__}", each) for each in (signup, export, search)]
app = applications.Starlette(routes=routes, middleware=[middleware.Middleware(BaseHTTPMiddleware, dispatch=passes)])
"""
ASKS = """
async def ask(path):
    asked = iter([{"type": "http.request"}])
    async def receive(): return next(asked, None) or await asyncio.Future()
    async def send(_): pass
    await app(dict(type="http", method="GET", path=path, headers=[], query_string=b""), receive, send)
for path in __import__("sys").argv[1:]: asyncio.run(ask(path))
"""


def test_a_request_counts_once_and_ends_with_its_response(shop):
    paths = ("/export", "/signup", "/search")
    script = shop.script(STARLETTE + ASKS)
    recording = shop.record(sys.executable, script, *paths, options="--method wall")
    assert counts(recording) == {
        f"app.{name}": 1 for name in ("signup", "mail", "export", "search")
    }
    assert "app.indexes" in {row["task_name"] for row in recording.rows("tasks")}
    with by_the_clock():
        assert row_of(recording, "app.signup")["max_latency"] < 200e6
        for name, seconds in (("app.export", 0.3), ("app.search", 0.3), ("app.mail", 0.4)):
            assert seconds * 0.95 < row_of(recording, name)["await_time"] / 1e9 < seconds * 1.4


DJANGO = """
import asyncio, django.conf
django.conf.settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"], MIDDLEWARE=["__main__.timing"])
from django import http, urls, views
from django.core.asgi import get_asgi_application
def timing(get_response):
    def middleware(request): return get_response(request)
    return middleware
def plain(_): time.sleep(0.3); return http.HttpResponse()
async def awaits(_): await asyncio.sleep(0.3); return http.HttpResponse()
class Orders(views.View):
    def get(self, _): return http.HttpResponse()
urlpatterns = [urls.path("plain", plain), urls.path("awaits", awaits), urls.path("orders", Orders.as_view())]
app = get_asgi_application()
"""


def test_django_views_behind_a_plain_middleware(shop):
    script, paths = shop.script(DJANGO + ASKS), ("/orders", "/plain", "/awaits")
    recording = shop.record(sys.executable, script, *paths, options="--method wall")
    assert sorted(name.split(".")[1] for name in counts(recording)) == ["Orders", "awaits", "plain"]
    with by_the_clock():
        for row in (row_of(recording, name) for name in ("app.plain", "app.awaits")):
            assert row["inclusive_time"] == approx(row["max_latency"], rel=0.3)


def test_a_label_within_a_span_finds_that_span(shop):
    source = """
        import cutaway
        for tenant in "aab":
            with cutaway.span("outer"), cutaway.span("inner"), cutaway.label(tenant=tenant): burn(0.02)
        """
    script = shop.script(source)
    recording = shop.record(sys.executable, script)
    assert counts(recording, label=("tenant=a",)) == {"outer": 2, "inner": 2}
    recording = shop.record(sys.executable, script, options="--method calls")
    assert recording.function("burn", span=("outer",))["calls"] == 3
    assert counts(recording, label=("tenant=a",)) == {"outer": None, "inner": None}


FLASK = """
import flask
app = flask.Flask("shop")
@app.before_request
def authenticate(): pass
@app.get("/cart/<int:number>")
def cart(number): return str(len([bytes(100_000) for _ in range(10)]))
client = app.test_client()
for number in range(3): client.get(f"/cart/{number}")
"""


def test_flask_requests_under_memory(shop):
    recording = shop.record(sys.executable, shop.script(FLASK), options="--method memory")
    assert counts(recording) == {"app.cart": 3}
    assert recording.function("cart", span=("cart",))["inclusive_bytes"] == approx(3e6, rel=0.01)
    assert "totals for each name" in shop.refusal("report", "run.cutaway", "--slowest", "1")


def test_pytest_tests(shop):
    tests = """
        import pytest, unittest
        @pytest.mark.parametrize("each", range(3))
        def test_thrice(each): burn(0.03)
        @pytest.fixture
        def costly(): burn(0.1)
        def test_fails(costly): assert burn(0)
        class Old(unittest.TestCase):
            def test_method(self): pass
        """
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        shop.script(tests, "test_it.py"),
    ]
    recording = shop.record(*command, status=1)
    names = {"test_it.test_thrice": 3, "test_it.test_fails": 1, "test_it.Old.test_method": 1}
    assert counts(recording) == names
    with by_the_clock():
        assert 80e6 < row_of(recording, "test_it.test_thrice")["inclusive_time"] < 150e6
        assert row_of(recording, "test_it.test_fails")["inclusive_time"] > 90e6


def test_calls_of_a_chosen_function(shop, python):
    source = """
        import asyncio
        def parse(depth):
            if depth: return parse(depth - 1)
            raise ValueError
        async def load(): await asyncio.sleep(0.02)
        async def main(): await asyncio.gather(load(), load())
        for _ in range(300):
            try: parse(2)
            except ValueError: pass
        asyncio.run(main())
        """
    recording = shop.record(python, shop.script(source), options="--span app.parse,load")
    assert counts(recording) == {"app.parse": 300, "app.load": 2}
    assert row_of(recording, "app.load")["p50_latency"] > 19e6
    assert not any(row["open_count"] for row in recording.rows("spans"))


def test_the_program_gets_the_tool_id_that_it_asks_for(shop, python):
    source = """
        import sys
        def step(): pass
        step()
        for tool in (3, 4) if hasattr(sys, "monitoring") else (): sys.monitoring.use_tool_id(tool, "own")
        step()
        """
    assert counts(shop.record_unharmed(python, shop.script(source), options="--span step")) == {
        "app.step": 2
    }


def test_deep_recursion_is_as_possible_while_calls_are_watched(shop, python):
    source = """
        import sys
        def descend(depth): return depth and 1 + descend(depth - 1)
        def step(): pass
        sys.setrecursionlimit(10**6)
        print(descend(200_000 if sys.version_info >= (3, 11) else 5000)); step()
        """
    assert counts(shop.record_unharmed(python, shop.script(source), options="--span step")) == {
        "app.step": 1
    }


def test_one_slow_job_among_many_is_on_the_first_screen(shop):
    source = """
        import concurrent.futures
        def query(seconds): time.sleep(seconds)
        def refresh_token(): query(0.3)
        def handle(number):
            if number == 1200: refresh_token()
            query(0.001)
        with concurrent.futures.ThreadPoolExecutor(8) as pool: list(pool.map(handle, range(2000)))
        """
    recording = shop.record(sys.executable, shop.script(source), options="--method wall")
    assert counts(recording) == {"app.handle": 2000}
    finding = next(
        each for each in recording.table("summary").findings if each.kind == "slowest_span"
    )
    with by_the_clock():
        assert ", in `refresh_token`" in finding.text
        for options in (
            {"slowest": 1},
            {"span": (finding.options["span"],)},
            {"min_latency": 0.25},
        ):
            assert counts(recording, **options) == {"app.handle": 1}
            assert recording.seconds_in("refresh_token", **options) == approx(0.3, rel=0.05)
        assert counts(recording, max_latency=0.25) == {"app.handle": 1999}
    histogram = recording.table("spans", slowest=1).facts["latency_histogram"]
    assert sum(histogram["counts"]) == 2000
    latencies = sorted(row["latency"] for row in recording.rows("span-list"))
    row = row_of(recording, "app.handle")
    assert [row[f"{each}_latency"] for each in ("p50", "p99", "max")] == [
        latencies[rank] for rank in (999, 1979, 1999)
    ]


BLOCKS = """
import asyncio, concurrent.futures, cutaway
def in_pool(): burn(0.05)
async def in_task(): burn(0.05)
async def serve(tenant):
    with cutaway.label(tenant=tenant, password="hunter2"), cutaway.span("order"):
        await asyncio.create_task(in_task())
        with cutaway.span("payment"): await asyncio.to_thread(in_pool)
async def main(): await asyncio.gather(serve("a"), serve("a"), serve(7))
def outside(): burn(0.05)
asyncio.run(main()); outside()
"""


@pytest.fixture
def blocks(shop):
    return shop.record(sys.executable, shop.script(BLOCKS), options="--label version=41")


def test_blocks_pass_to_their_tasks_and_pool_work(blocks):
    assert counts(blocks) == {"order": 3, "payment": 3}
    times = {row["label"]: row["inclusive_time"] for row in blocks.rows("labels")}
    assert set(times) == {"version=41", "tenant=a", "tenant=7", "password=***"}
    assert times["version=41"] == blocks.table("functions").totals["time"]
    with by_the_clock():
        assert (times["tenant=a"], times["tenant=7"]) == approx((200e6, 100e6), rel=0.12)
        assert row_of(blocks, "order")["inclusive_time"] == approx(300e6, rel=0.12)
        assert row_of(blocks, "payment")["inclusive_time"] == approx(150e6, rel=0.12)
    for labels, wanted in (
        (("tenant=a", "version=41"), times["tenant=a"]),
        (("tenant=a", "tenant=7"), times["tenant=a"] + times["tenant=7"]),
        (("tenant",), times["tenant=a"] + times["tenant=7"]),
    ):
        assert blocks.table("functions", label=labels).totals["time"] == wanted
    assert (
        blocks.table("functions", span=("order",)).totals["time"]
        == row_of(blocks, "order")["inclusive_time"]
    )


def test_owners_outlast_export_merging_and_comparison(shop, blocks):
    times = {row["label"]: row["inclusive_time"] for row in blocks.rows("labels")}
    shop.cutaway("export", "run.cutaway", "--to", "pprof", "-o", "run.pb.gz")
    again = {
        row["label"]: row["inclusive_time"]
        for row in cutaway.load(shop.folder / "run.pb.gz").view("labels").rows
    }
    assert {label: again[label] for label in times} == times
    assert "span=payment" in again

    twice = cutaway.load(blocks.path, shutil.copy(blocks.path, shop.folder / "copy.cutaway"))
    assert {row["span_name"]: row["count"] for row in twice.view("spans").rows} == {
        "order": 6,
        "payment": 6,
    }
    assert [
        row["count"] for row in twice.view("tasks").rows if row["task_name"] == "app.serve"
    ] == [6]
    assert twice.filter(label="tenant=7").view("functions").totals["time"] == 2 * times["tenant=7"]
    for option, name, kept, left in (
        ("--span", "payment", "app.in_pool", "app.in_task"),
        ("--task", "in_task", "app.in_task", "app.in_pool"),
        ("--label", "tenant=7", "app.in_pool", "app.outside"),
    ):
        compared = shop.cutaway("diff", "run.cutaway", "run.cutaway", option, name, "--format=csv")
        assert kept in compared.stdout, compared.stderr
        assert left not in compared.stdout
    query = "SELECT name, count(*) AS n FROM spans JOIN span_names ON span_name = span_names.id GROUP BY 1"
    rows = json.loads(shop.cutaway("sql", "run.cutaway", query, "--format", "json").stdout)["rows"]
    assert {row["name"]: row["n"] for row in rows} == {"order": 3, "payment": 3}

    for option, word, message in (
        ("--span", "nope", "there are: "),
        ("--span", "#99", "no span #99"),
        ("--task", "nope", "app.in_task"),
        ("--label", "tenant=b", "tenant=a"),
        ("--slowest", "0", "--slowest"),
        ("--min-latency", "-1", "--min-latency"),
    ):
        assert message in shop.refusal("report", "run.cutaway", option, word)
    assert "KEY=VALUE" in shop.refusal("record", "--label", "oops", "true", status=125)


def test_slices_lose_no_span_or_await(shop, monkeypatch):
    monkeypatch.setenv("CUTAWAY_SPOOL_BYTES", str(16 << 20))
    source = """
        import asyncio, cutaway
        async def lasting():
            with cutaway.span("lasting"): await done
        async def main():
            global done
            done = asyncio.get_running_loop().create_future()
            task = asyncio.create_task(lasting())
            for number in range(90_000):
                with cutaway.span("quick"): await asyncio.sleep(0.1 * (number % 3000 == 0))
            done.set_result(0); await task
        asyncio.run(main())
        """
    recording = shop.record(sys.executable, shop.script(source), options="--method wall")
    with by_the_clock():  # On a busy machine, so small a spool may fill.
        assert counts(recording) == {"quick": 90_000, "lasting": 1}
        row = row_of(recording, "lasting")
        assert row["await_time"] == approx(row["max_latency"], rel=0.01)


def test_a_wait_for_a_processor_stays_with_its_own_span(shop):
    """The second span runs too little for a sample, so the thread's last is of the first."""
    script = shop.script("""
        import os, subprocess, cutaway
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with cutaway.span("first"): burn(0.15)
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as rival:
            with cutaway.span("second"):
                end = time.monotonic() + 0.6
                while time.monotonic() < end: os.sched_yield()
            rival.kill()
    """)
    recording = shop.record(sys.executable, script, options="--method wall --rate 19")
    rows = recording.rows("spans", process=(str(recording.profile.processes.pid[0]),))
    (second,) = (row for row in rows if row["span_name"] == "second")
    with by_the_clock():
        assert second["inclusive_time"] > 0.6 * second["max_latency"]
