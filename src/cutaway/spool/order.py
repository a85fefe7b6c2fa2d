"""The order of this process's reads and writes of the spool, as the agents see them."""

import threading


def fence() -> None:
    """What was read or written before this takes effect before what follows it.

    Python has no fence, and a system call need not be one. But neither processor lets anything
    pass a release of a lock that is followed by its acquisition.
    """
    lock = threading.Lock()
    with lock:
        pass
    with lock:
        pass
