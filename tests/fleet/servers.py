"""A real S3 server and a real Dask cluster, on loopback."""

import atexit
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from support import wait_until

KEY, SECRET, BUCKET = "MADEUPACCESSKEY", "made/up+secret-key", "profiles"


_claims = ExitStack()
atexit.register(_claims.close)


def free_port():
    """Below those that the kernel hands out. Other runs of this skip it, by an abstract socket."""
    for port in count(21_000):
        with suppress(OSError), socket.socket() as probe:
            _claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0cutaway-test-{port}")
            probe.bind(("127.0.0.1", port))
            break
    return port


def s3_environment(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def plain_environment():
    """Without whatever would lead a client to another server."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "DASK_")) and not name.upper().endswith("_PROXY")
    }


class Seaweed:
    def __init__(self, shop):
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = {name: free_port() for name in names}
        identity = {"name": "tester", "actions": ["Admin"]}
        identity["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
        shop.write("s3.json", json.dumps({"identities": [identity]}))
        self.log = shop.folder / "weed.log"
        with self.log.open("w") as log:
            self.process = shop.spawn(
                *(
                    "weed",
                    "-logtostderr",
                    "server",
                    "-dir=.",
                    "-ip=127.0.0.1",
                    "-ip.bind=127.0.0.1",
                ),
                *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
                *("-volume.minFreeSpace=1MiB", "-volume.max=32", "-filer.localSocket=filer.sock"),
                *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
                *(f"-{name}={port}" for name, port in ports.items()),
                env=plain_environment() | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )
        self.endpoint, self._ports = f"http://127.0.0.1:{ports['s3.port']}", ports

    def close(self):
        self.process.kill()
        self.process.wait()
        for name, port in self._ports.items():  # No option moves these.
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(
                missing_ok=True
            )

    def wait(self):
        """SeaweedFS 4.18 takes one file at once, and the next only 15 s after its start."""
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        client = Session().create_client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
        )

        def takes_files():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(BotoCoreError, ClientError):
                client.create_bucket(Bucket=BUCKET)
            with suppress(BotoCoreError, ClientError):
                return [client.put_object(Bucket=BUCKET, Key=key, Body=bytes(9999)) for key in "ab"]

        with ExitStack() as stack:
            stack.callback(client.close)
            wait_until(takes_files, 120)


class Dask:
    """It works in a folder of its own, with the environment as it is now."""

    def __init__(self, shop):
        self._shop, self._folder, self._port = shop, shop.folder / "dask", free_port()
        self._folder.mkdir()
        self.address = f"tcp://127.0.0.1:{self._port}"
        self._start("scheduler", "--port", str(self._port))

    def _start(self, kind, *arguments):
        paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
        settings = {"TMPDIR": str(self._folder), "PYTHONPATH": ":".join(filter(None, paths))}
        return self._shop.spawn(
            *(sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments),
            *("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
            env=os.environ | settings,
            cwd=self._folder,
            stderr=subprocess.DEVNULL,
        )

    def wait(self):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self._port)) == 0

        wait_until(listens, 120)

    def add_worker(self):
        options = ("--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        return self._start("worker", self.address, *options)
