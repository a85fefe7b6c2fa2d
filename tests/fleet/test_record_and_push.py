import os
import subprocess
import sys
from collections import Counter
from itertools import pairwise

from otlp_receiver import Message, Receiver, answer
from support import CUTAWAY, by_the_clock, wait_until


def test_what_is_pushed_adds_up_to_the_store(shop):
    script = shop.script("""
        import select, sys, cutaway
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            with cutaway.span("checkout"): burn(0.03)
    """)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")} | {
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "60000",
    }
    with Receiver(answer(503)) as receiver:
        url = receiver.start().url.replace("//", "//ann:hunter2@") + "/in?tenant=hunter2"
        options = "--store store --slice 1 --rate 200 --method wall --label host=web-1"
        command = [*options.split(), "--push", url, sys.executable, script, "--token", "hunter2"]
        grpc = environment | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        assert "http/protobuf" in shop.refusal("record", *command, env=grpc, status=125)
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        recorder = shop.spawn(*CUTAWAY, "record", *command, env=environment, **pipes)
        wait_until(lambda: sum(b"checkout" in each.content for each in receiver.posts) >= 3, 100)
        wait_until(lambda: any(shop.folder.glob("store/**/*.parquet")))
        told = recorder.communicate("")[1]
    assert recorder.returncode == 0, told
    assert receiver.url in told
    assert "hunter2" not in told
    refused, *taken = (post.content for post in receiver.posts)
    assert refused == taken[0]
    assert not any(b"hunter2" in content for content in taken)

    messages = list(map(Message, taken))
    export = shop.cutaway("export", "store", "--to", "otlp", "-o", "out", env=environment)
    assert export.returncode == 0, export.stderr
    whole = Message((shop.folder / "out").read_bytes())

    def identity(sample):
        return sample.type, sample.stack, sample.attributes.get("span.name")

    pushed = sum((each.totals(identity) for each in messages), Counter())
    assert any(span == "checkout" for *_, span in pushed)
    for each in (whole, *messages):
        assert each.resources == [{"service.name": "shop", "host.name": "web-1"}]
    with by_the_clock():  # The last slice has only a few seconds to reach either place.
        assert pushed == whole.totals(identity), told
        slices = [each.profiles["wall"] for each in messages]
        assert abs(whole.profiles["wall"].time_unix_nano - slices[0].time_unix_nano) < 10**3
        for earlier, later in pairwise(slices):
            assert (
                abs(earlier.time_unix_nano + earlier.duration_nano - later.time_unix_nano) < 10**8
            )
