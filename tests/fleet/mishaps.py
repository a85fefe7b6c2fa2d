"""What befalls a Dask worker. The workers import this."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

_hidden = {}


def hide(module):
    _hidden[module], sys.modules[module] = import_module(module), None


def show_again():
    sys.modules.update(_hidden)


def die_once(marker, work, batch):
    """With the work done, and its result not yet given."""
    result = work(batch)
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    return result
