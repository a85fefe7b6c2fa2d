"""Ending as the program ended, after one run or several."""

import os
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from cutaway.model.errors import CutawayError
from cutaway.model.text import counted, printable
from cutaway.recorder.destination import claimed, reserved
from cutaway.recorder.relay import SignalRelay


def fork_for_each_run(folder: Path, is_chosen: bool, count: int, quiet: bool) -> Path:
    """Returns in each child, with its file. The parent stops at the first run that fails."""
    with ExitStack() as stack:
        if is_chosen:
            if folder.exists() and not folder.is_dir():
                raise CutawayError(f"{folder} is a file; with --repeat, give -o a new folder")
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(reserved(folder.resolve()))
        if not (is_chosen and folder.exists()):
            folder = stack.enter_context(claimed(folder, is_folder=True))
        if any(folder.glob("*.cutaway")):
            raise CutawayError(
                f"{folder} has recordings already, which `diff` would mix in; give -o a new folder"
            )
        for run in range(1, count + 1):
            relay = SignalRelay()
            if not (child := relay.fork()):
                return folder / f"run-{run:0{len(str(count))}}.cutaway"
            relay.direct_to(child)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            relay.close()
            if status:
                stack.close()
                end_like(status)
    if not quiet:
        print(f"Recorded {counted(count, 'run')} in {printable(str(folder))}", file=sys.stderr)
    raise SystemExit(0)


def end_like(status: int) -> NoReturn:
    if status < 0:
        with suppress(OSError):
            sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # It would overwrite the program's.
        with suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
