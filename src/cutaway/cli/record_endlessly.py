"""`cutaway record --store` and `--push`."""

import sys
import tempfile
from contextlib import suppress
from functools import cache

from cutaway.always_on.foreman import Foreman
from cutaway.always_on.orders import Orders
from cutaway.cli.remarks import remark
from cutaway.fleet.place_names import place_named
from cutaway.fleet.places import Folder
from cutaway.model.errors import CutawayError
from cutaway.model.masking import masked_text
from cutaway.model.text import printable
from cutaway.recorder.base import Recorder
from cutaway.unfinished import sweep_leftovers


def check_destinations(orders: Orders) -> None:
    """Before the program starts. It contacts nothing."""
    if orders.push:
        _title_of_receiver(orders.push)
    if orders.store and isinstance(place := place_named(orders.store), Folder):
        try:
            place.root.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=place.root).close()
        except FileExistsError as error:
            raise CutawayError(f"{place} is a file; --store takes a folder") from error
        except OSError as error:
            raise CutawayError(f"cannot write to {place}: {error.strerror}") from error


def record_endlessly(
    recorder: Recorder, orders: Orders, duration: float | None, quiet: bool
) -> int:
    """Returns the status to end with."""
    session = recorder.session
    session.run.host = session.labels.pop("host", session.run.host)
    foreman = Foreman(recorder, orders, _tell)
    places = (
        orders.store and masked_text(orders.store),
        orders.push and _title_of_receiver(orders.push),
    )
    where = printable(" and ".join(filter(None, places)))
    if not quiet:
        _say(f"Recording to {where}, a slice every {orders.slice_seconds:g} s.")
    list(sweep_leftovers())
    recorder.wait(duration)
    try:
        recorder.stop_recording()
        is_whole = foreman.finish()
    finally:
        recorder.spool.remove()
    if not is_whole:
        _tell("the last slice is lost")
    elif not quiet:
        _say(f"Stopped recording to {where}.")
    return recorder.wait() or 0


@cache  # Once the program runs, it is too late to refuse a setting.
def _title_of_receiver(url: str) -> str:
    from cutaway.always_on.push_settings import push_settings

    return push_settings(url).title


def _say(line: str) -> None:
    with suppress(OSError):
        print(line, file=sys.stderr)


def _tell(message: str) -> None:
    with suppress(OSError):
        remark(message)
