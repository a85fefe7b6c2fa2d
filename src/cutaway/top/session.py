"""The recorder's side of `top`.

The screen is a process of its own: the recorder blocks every signal, and must not have its
threads wait for the GIL behind a table. It is told its orders and then the program's ending, a line
each, and leaves when the pipe closes.
"""

import json
import os
import signal
import subprocess
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace

from cutaway.model.text import printable
from cutaway.recorder.base import Recorder
from cutaway.recorder.descendants import family_of
from cutaway.recorder.launch import Launch
from cutaway.recorder.pidfd import open_pidfd, wait_for_any
from cutaway.recorder.stop_request import listen_for_stop
from cutaway.top.program_output import TERMINAL, ProgramOutput
from cutaway.unfinished import SPARE_POINTER, leave_pointers

_PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Orders:
    command: list[str]
    """Empty for a process that was running already."""
    pid: int | None
    frames: str
    saved_as: str | None
    pointer: str = ""
    output_log: int | None = None


class _ScreenProcess:
    """Start it before the recorder, whose perf events and signal mask it would inherit."""

    def __init__(self, output: ProgramOutput | None) -> None:
        self._modes = termios.tcgetattr(TERMINAL)
        theirs, ours = os.pipe()
        self._pipe = os.fdopen(ours, "wb", buffering=0)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "cutaway.top.app", str(theirs)],
            stdin=None if os.isatty(0) else TERMINAL,
            stdout=TERMINAL,
            pass_fds=[theirs, *([output.log] if output else [])],
        )
        os.close(theirs)
        self.ending = open_pidfd(self._process.pid)

    def tell(self, message: object) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(json.dumps(message).encode() + b"\n")

    def dismiss(self) -> None:
        self._pipe.close()

    def cancel(self) -> None:
        """Without its orders, it has not touched the terminal."""
        self._process.kill()
        self.dismiss()
        self._process.wait()

    def wait(self) -> int:
        if status := self._process.wait():  # It may have left the terminal raw.
            with suppress(termios.error):
                termios.tcsetattr(TERMINAL, termios.TCSANOW, self._modes)
        return status


def watch(orders: Orders, start_recorder: Callable[[], Recorder]) -> int:
    """Until the user quits. Returns the status to end with."""
    output = ProgramOutput() if orders.command else None
    screen = _ScreenProcess(output)
    try:
        with output.inherited() if output else nullcontext():
            recorder = start_recorder()
    except BaseException:
        screen.cancel()
        raise
    try:
        leave_pointers(recorder.session, None)
        if recorder.background:
            recorder.background.begin(embeds_sources=False)
        pointer = str(recorder.spool.folder / SPARE_POINTER)
        screen.tell(
            asdict(replace(orders, pointer=pointer, output_log=output.log if output else None))
        )
        if isinstance(recorder, Launch) and output:
            return _watch_command(recorder, screen, output)
        return _watch_process(recorder, screen, orders.pid or 0)
    finally:
        screen.dismiss()
        if recorder.background:
            recorder.background.close()
        recorder.spool.remove()


def _watch_process(recorder: Recorder, screen: _ScreenProcess, pid: int) -> int:
    def stop_with_screen() -> None:
        wait_for_any([screen.ending], None)
        if not is_over.is_set():
            os.kill(os.getpid(), signal.SIGTERM)  # as a user would end the recorder's wait

    is_over = threading.Event()
    threading.Thread(target=stop_with_screen, daemon=True).start()
    recorder.wait()
    is_over.set()
    recorder.stop_recording()
    if _has_ended(pid):
        _show_last_figures(recorder, screen, "ended")
    screen.dismiss()
    status = screen.wait()
    _say(f"Process {pid} has ended." if _has_ended(pid) else f"Process {pid} runs on.")
    return status


def _watch_command(recorder: Launch, screen: _ScreenProcess, output: ProgramOutput) -> int:
    def interrupt_after_screen() -> None:
        has_quit = screen.wait() == 0
        output.print_from_now_on()
        if has_ended.is_set():
            return
        if not has_quit:  # It failed, or had a signal that the program may have had too.
            _say("The screen has closed. Waiting for the program to end.")
            return
        was_interrupted.set()
        _say("Interrupting the program, as Ctrl-C would.")
        _interrupt(recorder.pid)
        if not has_ended.wait(_PATIENCE_SECONDS):
            _say(f"Waiting for it to end. Press Ctrl-C again, or run `kill {recorder.pid}`.")

    has_ended, was_interrupted = threading.Event(), threading.Event()
    thread = threading.Thread(target=interrupt_after_screen, daemon=True)
    thread.start()
    status = recorder.wait() or 0
    has_ended.set()
    recorder.stop_recording()
    _show_last_figures(recorder, screen, _in_words(status))
    screen.dismiss()
    thread.join()
    output.close()
    if output.lost_bytes:
        _say(f"{output.lost_bytes:,} bytes of the program's output could not be kept.")
    _say(f"The program {_in_words(status)}.")
    return 0 if was_interrupted.is_set() and status == -signal.SIGINT else status


def _show_last_figures(recorder: Recorder, screen: _ScreenProcess, ending: str) -> None:
    """Until the user quits, or a signal asks the recorder to."""
    stop_request = listen_for_stop()
    leave_pointers(recorder.session, None)
    screen.tell(ending)
    wait_for_any([screen.ending, stop_request], None)


def _has_ended(pid: int) -> bool:
    try:
        ending = open_pidfd(pid)
    except OSError:
        return True
    try:
        return wait_for_any([ending], 0)
    finally:
        os.close(ending)


def _interrupt(program: int) -> None:
    """Those that the terminal would, but not a script that started `top` in the same group."""
    for pid in family_of(program):
        with suppress(OSError):
            if pid == program or os.getpgid(pid) == os.getpgid(program):
                os.kill(pid, signal.SIGINT)


def _in_words(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was ended by {signal.Signals(-status).name}"
    return f"was ended by signal {-status}"


def _say(text: str) -> None:
    with suppress(OSError):  # The terminal may have gone.
        print(printable(text), file=sys.stderr)
