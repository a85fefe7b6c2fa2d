"""The process that takes slices while a program runs. recorder/background.py starts it.

It reads a line with its orders, and later one with the session as it ended. It then saves the
recording, and prints where, with the summary.
"""

import gc
import json
import os
import select
import sys
from importlib import import_module
from pathlib import Path

_IDLE_SECONDS = 0.05
_FOR_THE_SUMMARY = ("terminal.summary", "views.engine", "views.summary_table")


def _leave_to_recorder(_binaries: dict[str, str]) -> bool:
    """Only the recorder can tell the user that it waits for debug files."""
    os._exit(0)


def _get_ready(methods: list[str]) -> None:
    """Loads what the end will need, while nobody waits for it."""
    from cutaway.methods.analysis import analysis_of
    from cutaway.model.registry import METHODS
    from cutaway.store.database import small_database

    for name in _FOR_THE_SUMMARY:
        import_module(f"cutaway.{name}")
    for name in methods:
        analysis_of(METHODS[name])
    with small_database() as database:
        database.execute("SELECT NULL").fetchnumpy()


def main() -> None:
    commands = os.fdopen(sys.stdin.fileno(), "rb", buffering=0)
    orders = json.loads(commands.readline())
    os.nice(orders["niceness"])  # before the imports, which take a while
    gc.disable()

    from concurrent.futures import ThreadPoolExecutor

    from cutaway.cli.last_words import last_words
    from cutaway.ingest.slicer import Slicer
    from cutaway.spool.journal_files import JournalFiles
    from cutaway.spool.session import Session
    from cutaway.store.archive import save
    from cutaway.store.database import one_large_database
    from cutaway.store.unpacking import UnpackingFolder
    from cutaway.store.validate import validate
    from cutaway.terminal.screen import Device

    session = Session.from_bytes(orders["session"].encode())
    places = [Path(session.spool_path).parent, None]
    files = JournalFiles(**orders["journal"])
    slicer = Slicer(session, orders["spool"], files, places, orders["embeds_sources"], is_live=True)
    _get_ready(session.run.methods)
    gc.freeze()
    gc.enable()
    pause = 0.0
    while not select.select([commands], [], [], pause)[0]:
        pause = 0 if slicer.advance() else _IDLE_SECONDS
    if not (line := commands.readall()):  # The recorder was killed.
        return
    gc.disable()
    ending = json.loads(line)
    profile = slicer.finish(Session.from_bytes(ending["session"].encode()), _leave_to_recorder)
    del slicer  # and with it much memory
    with one_large_database():
        validate(profile)
        folder, device = UnpackingFolder(*places), ending["device"] and Device(**ending["device"])
        saving = ThreadPoolExecutor(1).submit(save, profile, saved := folder.path / "recording")
        words = last_words(profile, device, ending["saved_as"])
    saving.result()
    print(json.dumps({"path": str(saved), "words": words._asdict()}), flush=True)
    os._exit(0)  # The recorder takes the file, and nothing here is worth tidying up.


if __name__ == "__main__":
    main()
