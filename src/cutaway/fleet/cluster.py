"""The engine on a Dask cluster. Its workers need Cutaway, and its scheduler does not."""

import logging
import operator
import pickle
import pkgutil
import re
import socket
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import Any, TypeVar
from uuid import uuid4

from cutaway.fleet.engines import Embedded, Engine
from cutaway.fleet.extra import require
from cutaway.model.errors import CutawayError

A = TypeVar("A")
T = TypeVar("T")

_CONNECT_SECONDS, _ANSWER_SECONDS = 5.0, 20.0
SECONDS_WITHOUT_WORKERS = 10.0
"""Time for a worker that has died to be started again."""
_LOOK_SECONDS = 0.5
_FEWEST_FILES = 4
_ADDRESS = re.compile(r"(tcp|tls)://(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})", re.ASCII)


@cache
def own_version() -> str:
    return metadata.version("cutaway")


def perform(version: str, work: bytes, batch: bytes) -> bytes:
    """On a worker. Every release must take these arguments, so that it can refuse them."""
    if version != own_version():
        raise CutawayError(f"it has Cutaway {own_version()}; install {version} there, as here")
    return pickle.dumps(pickle.loads(work)(pickle.loads(batch)))


class Cluster(Engine):
    def __init__(self, address: str) -> None:
        if not (found := _ADDRESS.fullmatch(address)) or int(found["port"]) >= 1 << 16:
            raise CutawayError("--engine takes the address of a Dask scheduler: tcp://HOST:PORT")
        require("distributed", "--engine")
        try:  # Dask would keep trying where nothing listens.
            server = found["host"].strip("[]"), int(found["port"])
            socket.create_connection(server, _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise _no_answer(address) from error
        self._address, self._client = address, _connect(address)
        self.close = weakref.finalize(self, _close, self._client)

    def batch_count(self, files: int) -> int:
        threads = sum(self._workers().values())
        return max(Embedded().batch_count(files), min(threads, -(-files // _FEWEST_FILES)))

    def _workers(self, patience: float = 0) -> dict[str, int]:
        """With the number of each one's threads."""
        deadline = time.monotonic() + patience
        while True:
            try:
                workers: dict[str, int] = self._client.nthreads()
            except Exception as error:
                raise self._lost() from error
            if workers:
                return workers
            if time.monotonic() >= deadline:
                raise CutawayError(
                    f"the Dask cluster has no workers; start one with: dask worker {self._address}"
                )
            time.sleep(_LOOK_SECONDS)

    def _lost(self) -> CutawayError:
        return CutawayError(
            f"lost the Dask scheduler at {self._address}; check that it runs, and that it has "
            f"distributed {metadata.version('distributed')}, as here"
        )

    def map(self, work: Callable[[A], T], batches: Sequence[A]) -> list[T]:
        if not batches:
            return []
        workers, futures = sorted(self._workers()), list[Any]()

        def compute() -> Any:
            # As a task, and not scattered, it outlasts the worker that has it.
            shared = self._client.submit(bytes, pickle.dumps(work), key=f"work-{uuid4().hex}")
            for number, batch in enumerate(batches):
                futures.append(self._submit(shared, batch, workers[number % len(workers)]))
            return self._client.gather(futures)

        answers = _in_background(compute)
        try:
            while not wait([answers], _LOOK_SECONDS).done:
                self._workers(SECONDS_WITHOUT_WORKERS)
        except CutawayError:
            with suppress(Exception):
                self._client.cancel(futures)
            raise
        if error := answers.exception():
            raise self._explained(error) from error
        return [pickle.loads(each) for each in answers.result()]

    def _submit(self, work: Any, batch: object, worker: str) -> Any:
        """The same worker is asked again if it lives, since it may still have the files."""
        function = (pkgutil.resolve_name, f"{__name__}:{perform.__name__}")
        key = f"cutaway-{uuid4().hex}"
        graph = {key: (operator.call, function, own_version(), work, pickle.dumps(batch))}
        return self._client.get(graph, key, sync=False, workers=[worker], allow_other_workers=True)

    def _explained(self, error: BaseException) -> CutawayError:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
            return self._lost()
        if isinstance(error, KilledWorker):
            return CutawayError("Dask's workers keep dying on this query; give them more memory")
        if isinstance(error, ImportError) or "cutaway.fleet" in str(error):
            wanted = f"cutaway[fleet]=={own_version()}"
            return CutawayError(f"a Dask worker lacks Cutaway; run there: pip install '{wanted}'")
        if isinstance(error, OSError):
            return CutawayError(f"a Dask worker cannot read the store: {error.strerror or error}")
        reason = str(error).partition("\n")[0] or type(error).__name__
        return CutawayError(f"a Dask worker has failed: {reason}")


def _in_background(call: Callable[[], T]) -> Future[T]:
    """Dask would wait for ever for a server that is silent, or for workers that have all gone."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


def _connect(address: str) -> Any:
    is_first_import = "distributed" not in sys.modules
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    if is_first_import:  # Otherwise the program uses Dask itself, and may want to hear from it.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] == "distributed":
                logging.getLogger(name).disabled = True
        warnings.filterwarnings("ignore", category=VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
    connect = partial(Client, address, timeout=_ANSWER_SECONDS, set_as_default=False)
    try:
        return _in_background(connect).result(_ANSWER_SECONDS)
    except Exception as error:
        if address.startswith("tls") and not isinstance(error, OSError):
            raise CutawayError("tls:// needs certificates in Dask's configuration") from error
        raise _no_answer(address) from error


def _no_answer(address: str) -> CutawayError:
    return CutawayError(
        f"no Dask scheduler answers at {address}; check that address, or leave out --engine"
    )


def _close(client: Any) -> None:
    with suppress(Exception):
        client.close(timeout=_CONNECT_SECONDS)
