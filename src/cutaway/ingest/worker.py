"""The process that takes slices while the program runs. recorder/background.py starts it.

It reads a line with its orders, and later one with the session as it ended. It then saves the
recording, and prints where.
"""

import json
import os
import select
import sys
from pathlib import Path

_IDLE_SECONDS = 0.05


def _leave_to_recorder(_binaries: dict[str, str]) -> bool:
    """Only the recorder can tell the user that it waits for debug files."""
    os._exit(0)


def main() -> None:
    commands = os.fdopen(sys.stdin.fileno(), "rb", buffering=0)
    orders = json.loads(commands.readline())
    os.nice(orders["niceness"])  # before the imports, which take a while

    from cutaway.ingest.slicer import Slicer
    from cutaway.spool.journal_files import JournalFiles
    from cutaway.spool.session import Session
    from cutaway.store.archive import save
    from cutaway.store.unpacking import UnpackingFolder

    session = Session.from_bytes(orders["session"].encode())
    places = [Path(session.spool_path).parent, None]
    files = JournalFiles(**orders["journal"])
    slicer = Slicer(session, orders["spool"], files, places, orders["embeds_sources"], is_live=True)
    pause = 0.0
    while not select.select([commands], [], [], pause)[0]:
        pause = 0 if slicer.advance() else _IDLE_SECONDS
    if ending := commands.readall():  # If the recorder was killed, there is none.
        profile = slicer.finish(Session.from_bytes(json.loads(ending).encode()), _leave_to_recorder)
        del slicer  # and with it much memory
        folder = UnpackingFolder(*places)
        save(profile, saved := folder.path / "recording")
        os.write(sys.stdout.fileno(), os.fsencode(saved))
        os._exit(0)  # The recorder takes the file, and nothing here is worth tidying up.


if __name__ == "__main__":
    main()
