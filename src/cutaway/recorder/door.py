"""Keeps a doorkeeper at the spool for as long as a recording lasts."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from cutaway.recorder import doorkeeper
from cutaway.recorder.spool import SpoolFolder


class Door:
    """Callers wait from now until it is served. If it cannot be opened, the programs that need it
    are reported as out of reach."""

    def __init__(self, spool: SpoolFolder) -> None:
        self._spool = spool
        self._socket: socket.socket | None = None
        self._thread: threading.Thread | None = None
        with suppress(OSError):
            self._socket = doorkeeper.open_door(spool.path.name)

    def serve_in_thread(self, receive: Callable[[doorkeeper.Arrival], None] | None = None) -> None:
        if self._socket:
            spool = self._spool
            keeper = doorkeeper.Doorkeeper(
                self._socket,
                spool.descriptor,
                spool.password,
                spool.countersign,
                os.getpid(),
                receive,
            )
            self._thread = threading.Thread(target=keeper.serve, daemon=True)
            self._thread.start()

    def serve_in_process(self) -> None:
        """For a program that records itself, which would notice a thread and could hold it up."""
        if not self._socket:
            return
        spool, given = self._spool, (self._socket.fileno(), self._spool.descriptor)
        with self._socket, suppress(OSError):
            if os.path.basename(sys.executable).startswith("python"):  # It may be embedded.
                subprocess.run(
                    [sys.executable, "-I", "-S", doorkeeper.__file__, *map(str, given)],
                    input=f"{spool.password.hex()} {spool.countersign.hex()}".encode(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=given,
                    start_new_session=True,
                    cwd="/",
                )

    def stop(self) -> None:
        with suppress(OSError):
            doorkeeper.dismiss(self._spool.path.name, self._spool.countersign)
            if self._thread:
                self._thread.join()
        self.close()

    def close(self) -> None:
        """Enough for one that was never served."""
        if self._socket:
            self._socket.close()
