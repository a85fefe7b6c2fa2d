"""Runs `cutaway` commands in forks of a process that has done their imports.

The imports are half of a short command's time. A fork has its own pipes and folder, and runs the
real `main`. It cannot have its own environment, since the recorder reads that from /proc.
"""

import atexit
import gc
import io
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module

_IMPORTED = (
    *(f"cli.{name}" for name in ("main", "record", "report", "diff", "export", "sql", "open")),
    *(f"methods.{name}.ingest" for name in ("cpu", "wall", "calls", "contention", "memory")),
    *("ingest.slicer", "store.archive", "loading", "views.engine", "compare.comparison"),
    *("terminal.summary", "dump.taking", "web.server", "ingest.early_index"),
)
_LONGEST_MESSAGE = 1 << 17


def _environment():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def _socket_pair():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _pipe():
    """The end to read, and the end to write."""
    reading, writing = os.pipe()
    return io.FileIO(reading), io.FileIO(writing, "w")


class ForkServer:
    """For commands in the environment that this process has now. It starts with the first."""

    def __init__(self):
        self._environment = _environment()
        self._process = self._line = None

    def has_our_environment(self):
        return self._environment == _environment()

    def run(self, arguments, folder):
        """As `subprocess.run` would, with empty input and captured text."""
        fork = self.start(arguments, folder, captures_errors=True)
        output, errors = fork.communicate()
        return subprocess.CompletedProcess(["cutaway", *arguments], fork.returncode, output, errors)

    def start(self, arguments, folder, captures_errors=False):
        if not self._process or self._process.poll() is not None:  # A time-out may have killed it.
            self.close()
            self._start_server()
        request = {"arguments": list(map(os.fsdecode, arguments)), "folder": os.fsdecode(folder)}
        stdin, feed = _pipe()
        feed.close()
        output, stdout = _pipe()
        errors, stderr = _pipe() if captures_errors else (None, io.FileIO(os.dup(2), "w"))
        reports, reporter = _socket_pair()
        with stdin, stdout, stderr, reporter:
            theirs = [each.fileno() for each in (reporter, stdin, stdout, stderr)]
            socket.send_fds(self._line, [json.dumps(request).encode()], theirs)
        pid = reports.recv(_LONGEST_MESSAGE)
        assert pid, f"the fork server has ended: {self._process.stderr.read().decode()}"
        return Fork(int(pid), reports, output, errors)

    def close(self):
        if self._process:
            self._line.close()
            with self._process:
                self._process.kill()
            self._process = None

    def _start_server(self):
        self._line, theirs = _socket_pair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Werror", "-P", __file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=self._environment,
                # Python sets its streams up for the kind of file that they are at its start.
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            )


class Fork:
    """What the tests use of a `Popen` with text pipes."""

    def __init__(self, pid, reports, output, errors):
        self.pid, self._reports, self.returncode = pid, reports, None
        self.stdout, self.stderr = (pipe and _as_text(pipe) for pipe in (output, errors))

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def communicate(self):
        contents = {pipe: bytearray() for pipe in (self.stdout, self.stderr) if pipe}
        with self._reports, selectors.DefaultSelector() as selector, ExitStack() as pipes:
            for pipe in contents:
                selector.register(pipes.enter_context(pipe), selectors.EVENT_READ)
            while selector.get_map():
                for key, _ in selector.select():
                    contents[key.fileobj] += (chunk := os.read(key.fd, 1 << 16))
                    if not chunk:
                        selector.unregister(key.fileobj)
            self.returncode = int(self._reports.recv(_LONGEST_MESSAGE))
        return [
            pipe and _as_text(io.BytesIO(contents[pipe])).read()
            for pipe in (self.stdout, self.stderr)
        ]


def _as_text(stream):
    return io.TextIOWrapper(stream, errors="surrogateescape")


def _fork_for_each_request(line):
    """Returns in a child, with the request and its descriptors."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no child remains as a zombie
    while True:
        message, descriptors, *_ = socket.recv_fds(line, _LONGEST_MESSAGE, 4)
        if not message:
            sys.exit()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return json.loads(message), descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_and_report(reporter, streams):
    """Returns in the child. The parent tells its process id, and then its status."""
    child = os.fork()
    for number, stream in enumerate(streams):
        if not child:
            os.dup2(stream, number)
        os.close(stream)
    if not child:
        os.close(reporter)
        return
    try:
        os.write(reporter, b"%d" % child)
        ending = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        status = ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status
        os.write(reporter, b"%d" % status)
        os.read(reporter, 1)  # While a `Fork` may signal the id, no other process must get it.
        os.waitpid(child, 0)
    finally:
        os._exit(0)


def _serve():
    def leave():
        """Taking the modules apart would copy most of the server's memory."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    status = 1
    atexit.register(leave)  # Before any other, so that it runs after them.
    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A fork would lose NumPy's threads.
    for name in _IMPORTED:
        import_module(f"cutaway.{name}")
    import_module("numpy.ma")  # NumPy and DuckDB load it at its first use.
    with socket.socket(fileno=int(sys.argv[1])) as line:
        request, (reporter, *streams) = _fork_for_each_request(line)
    _fork_and_report(reporter, streams)
    os.chdir(request["folder"])
    sys.argv[1:] = request["arguments"]
    try:
        import_module("cutaway.__main__")
    except SystemExit as ending:
        status = ending.code or 0
        raise


if __name__ == "__main__":
    _serve()
