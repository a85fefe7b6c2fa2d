"""Fetches debug files into the cache. No message and no file has more of a URL than its host."""

import base64
import hashlib
import math
import os
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from cutaway.model.files import replacing
from cutaway.model.text import counted
from cutaway.symbols import debuginfod, elf
from cutaway.symbols.cache import cache_folder, keep

_USUAL_TIMEOUT = 30
_LEAST_PROGRESS = 100_000
"""Bytes that must come within each time-out, as for other clients."""
_AT_ONCE = 4
_FAILURES = "debuginfod-failures"


class _UnfitError(Exception):
    """The server works, but this file cannot be used."""


def _limit(variable: str, otherwise: float) -> float:
    with suppress(KeyError, ValueError):
        return seconds if (seconds := int(os.environ[variable])) > 0 else math.inf
    return otherwise


class _Server:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if (
            parts.scheme not in ("http", "https", "file")
            or "@" in parts.path + parts.query + parts.fragment
        ):
            raise ValueError("not a server's URL")
        credentials, _, place = parts.netloc.rpartition("@")
        self.name = place or "a folder"
        self._base = f"{parts.scheme}://{place}{parts.path.rstrip('/').removesuffix('/buildid')}"
        self._headers = _headers_of_user()
        if credentials:
            user, _, password = map(unquote, credentials.partition(":"))
            secret = base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
            self._headers["Authorization"] = f"Basic {secret}"
        self._note = hashlib.sha256(ascii(self._base).encode()).hexdigest()
        self.problem: str | None = None

    @property
    def has_failed_lately(self) -> bool:
        return debuginfod.is_recent_miss(cache_folder(_FAILURES) / self._note)

    def give_up(self, problem: str, is_lasting: bool) -> None:
        self.problem = problem
        if is_lasting:
            keep(_FAILURES, self._note, b"", may_replace=True)

    def download(self, build_id: str, file: IO[bytes]) -> None:
        request = urllib.request.Request(f"{self._base}/buildid/{build_id}/debuginfo")
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        timeout = _limit("DEBUGINFOD_TIMEOUT", _USUAL_TIMEOUT)
        largest = _limit("DEBUGINFOD_MAXSIZE", math.inf)
        last_moment = time.monotonic() + _limit("DEBUGINFOD_MAXTIME", math.inf)
        wait = min(timeout, last_moment - time.monotonic())
        with urllib.request.urlopen(request, timeout=None if wait == math.inf else wait) as answer:
            promised = int(answer.headers.get("Content-Length") or 0)
            due, size_when_due = time.monotonic() + timeout, _LEAST_PROGRESS
            while max(promised, file.tell()) <= largest and (piece := answer.read1(1 << 20)):
                file.write(piece)
                if time.monotonic() > last_moment:
                    raise _UnfitError("it takes longer than DEBUGINFOD_MAXTIME")
                if file.tell() >= size_when_due:
                    due, size_when_due = time.monotonic() + timeout, file.tell() + _LEAST_PROGRESS
                elif time.monotonic() > due:
                    raise TimeoutError
        if max(promised, file.tell()) > largest:
            raise _UnfitError("it is larger than DEBUGINFOD_MAXSIZE")
        if file.tell() < promised:
            raise ConnectionError


def _headers_of_user() -> dict[str, str]:
    with suppress(KeyError, OSError, ValueError):
        lines = Path(os.environ["DEBUGINFOD_HEADERS_FILE"]).read_text().splitlines()
        return {k.strip(): v.strip() for k, _, v in (each.partition(":") for each in lines) if v}
    return {}


def _check(file: IO[bytes], build_id: str) -> None:
    file.flush()
    with suppress(*elf.UNREADABLE), elf.open_elf(f"/proc/self/fd/{file.fileno()}") as binary:
        if elf.build_id_of(binary) == build_id:
            return
    raise _UnfitError("what came is not of this build")


class Fetching:
    def __init__(self, binaries: dict[str, str]) -> None:
        """`binaries` has the name of each, by build id."""
        self._binaries, self._pending = binaries, list(binaries)
        self._servers: list[_Server] = []
        self.problems: list[str] = []
        self.has_fetched = False
        for number, url in enumerate(debuginfod.servers(), 1):
            try:
                self._servers.append(_Server(url))
            except ValueError:
                self.problems.append(f"entry {number} of DEBUGINFOD_URLS is not a server's URL")
        self._has_all_servers = not any(each.has_failed_lately for each in self._servers)
        self._servers = [each for each in self._servers if not each.has_failed_lately]

    def run(self, tell: Callable[[str], None]) -> None:
        """Ctrl-C ends the wait, and leaves what has come."""
        if not self._servers:
            return
        names = " and ".join(dict.fromkeys(each.name for each in self._servers))
        count = counted(len(self._binaries), "module")
        tell(f"asking {names} for the debug files of {count}, since DEBUGINFOD_URLS is set")
        workers = [threading.Thread(target=self._work, daemon=True) for _ in range(_AT_ONCE)]
        with suppress(KeyboardInterrupt, RuntimeError):
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        self._pending.clear()
        self.problems += [
            f"no debug files from {each.name}: {each.problem}"
            for each in self._servers
            if each.problem
        ]

    def _work(self) -> None:
        with suppress(IndexError):
            while True:
                self._fetch(self._pending.pop())

    def _fetch(self, build_id: str) -> None:
        path = debuginfod.cached_file(build_id)
        assert path
        try:
            path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if any(self._fetch_from(server, build_id, path) for server in self._servers):
                self.has_fetched = True
            elif self._has_all_servers and not any(each.problem for each in self._servers):
                with replacing(path):
                    pass
        except OSError as error:
            self._pending.clear()
            self.problems.append(
                f"cannot keep debug files in {path.parent.parent}: {error.strerror}"
            )

    def _fetch_from(self, server: _Server, build_id: str, path: Path) -> bool:
        if server.problem:
            return False
        try:
            with replacing(path) as file:
                server.download(build_id, file)
                _check(file, build_id)
        except _UnfitError as error:
            self.problems.append(f"no debug file for {self._binaries[build_id]}: {error}")
        except HTTPError as error:
            error.close()
            if error.code != HTTPStatus.NOT_FOUND:
                server.give_up(f"it answered with status {error.code}", is_lasting=False)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                server.give_up("it did not answer in time", is_lasting=True)
            elif not isinstance(cause, FileNotFoundError):
                # Other errors' texts may quote the URL.
                problem = (
                    getattr(cause, "strerror", None) or "its answer broke off or made no sense"
                )
                server.give_up(problem, is_lasting=False)
        else:
            return True
        return False
