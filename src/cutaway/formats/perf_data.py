"""perf.data, which only the perf that goes with it can read."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cutaway.formats.importer import Importer, MalformedError
from cutaway.formats.perf_script import read_lines
from cutaway.model.profile import ProfileData


def recognises(start: bytes) -> bool:
    return start.startswith(b"PERFILE2")


def read(path: Path, importer: Importer) -> ProfileData:
    if not shutil.which("perf"):
        raise MalformedError("that takes perf; install it, or open what `perf script` prints")
    # With inlined frames, perf starts an addr2line for each binary and takes many times as long.
    command = ["perf", "script", "--force", "--header", "--no-inline", "-F", "+pid"]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as complaints,
        subprocess.Popen(
            [*command, "-i", path.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=complaints,
            errors="backslashreplace",
            env=os.environ | {"DEBUGINFOD_URLS": ""},
        ) as perf,
    ):
        assert perf.stdout
        read_lines(enumerate((line.rstrip("\n") for line in perf.stdout), 1), importer)
        if perf.wait():
            complaints.seek(0)
            raise MalformedError(f"perf says: {' '.join(complaints.read(200).split())}")
    return importer.finish()
