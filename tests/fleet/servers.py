"""A real S3 server and a real Dask cluster, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count

from support import wait_until

KEY, SECRET, BUCKET = "MADEUPACCESSKEY", "made/up+secret-key", "profiles"


def free_ports(number):
    """Below those that the kernel hands out, so that no other test gets one meanwhile."""
    ports = []
    for port in count(20_000 + os.getpid() % 500 * 20):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == number:
            return ports
    return None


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
        ports = dict(zip(names, free_ports(len(names)), strict=True))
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
                env=plain_environment(),
                stdout=log,
                stderr=log,
            )
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def wait(self):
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
                return client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(10_000))

        with ExitStack() as stack:
            stack.callback(client.close)
            wait_until(takes_files, 120)


class Dask:
    def __init__(self, shop, environment):
        self._shop, self._environment = shop, environment
        self.address = "tcp://127.0.0.1:{}".format(*free_ports(9)[-1:])
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2])

    def _start(self, kind, *arguments, **environment):
        return self._shop.spawn(
            *(sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments),
            *("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
            env=self._environment
            | {"DASK_TEMPORARY_DIRECTORY": str(self._shop.folder)}
            | environment,
            stderr=subprocess.DEVNULL,
        )

    def add_worker(self, **environment):
        options = ("--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        return self._start("worker", self.address, *options, **environment)
