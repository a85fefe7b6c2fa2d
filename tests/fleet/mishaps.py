"""What befalls a Dask worker. The workers import this."""

import os
import signal
from contextlib import suppress


def die_once(marker, work, batch):
    """With the work done, and its result not yet given."""
    result = work(batch)
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    return result
