"""From a recorder's spool to the file and the summary."""

import os
import resource
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from cutaway.cli.last_words import LastWords, last_words
from cutaway.cli.progress import progress
from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError
from cutaway.model.files import replacing
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_value
from cutaway.recorder.address_space import lift_soft_limits
from cutaway.recorder.base import Recorder
from cutaway.terminal.screen import Device, device_of
from cutaway.unfinished import SPARE_POINTER, leave_pointers, read_spool, sweep_leftovers

_LEAST_ADDRESS_SPACE = 400 << 20
"""With less, the libraries may load and then crash."""


def _fetch_debug_files(binaries: dict[str, str]) -> bool:
    from cutaway.symbols.debuginfod_client import Fetching

    fetching = Fetching(binaries)
    fetching.run(tell=_remark_over_progress)
    for problem in dict.fromkeys(fetching.problems):
        _remark_over_progress(problem)
    return fetching.has_fetched


def _remark_over_progress(message: str) -> None:
    with suppress(OSError):
        print("\r\x1b[K" if sys.stderr.isatty() else "", end="", file=sys.stderr)
        remark(message)


def _write(
    recorder: Recorder, output: Path, device: Device | None, embed_sources: bool
) -> Callable[[], LastWords]:
    """Gives what makes the summary."""
    background, spool, saved_as = recorder.background, recorder.spool, _short(output)
    assert background
    background.ask_to_finish(device=device and device._asdict(), saved_as=saved_as)
    lift_soft_limits()
    try:
        output.parent.mkdir(parents=True, exist_ok=True)  # The program may have removed it.
        if answer := background.answer():
            saved = Path(answer["path"])
            with saved.open("rb") as source, replacing(output) as file:
                shutil.copyfileobj(source, file, 1 << 20)
            shutil.rmtree(saved.parent, ignore_errors=True)
            return partial(LastWords, **answer["words"])
        if 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < _LEAST_ADDRESS_SPACE:
            raise MemoryError
        from cutaway.ingest.early_index import begin_to_index_program

        begin_to_index_program(recorder.session)
        from cutaway.store.archive import save

        places = [spool.folder, output.parent]
        profile = read_spool(
            recorder.session,
            spool.descriptor,
            background.journal_files,
            places,
            embed_sources,
            fetch=_fetch_debug_files,
        )
        save(profile, output)
    except ModuleNotFoundError as error:
        raise CutawayError(
            f"cannot write the recording ({error}); install Cutaway again, and finish it with "
            f"`cutaway report {output}`"
        ) from error
    except (ImportError, MemoryError) as error:  # A library that finds no room fails to import.
        raise CutawayError(
            "there is too little memory to write the recording; raise `ulimit -v`, and finish it "
            f"with `cutaway report {output}`"
        ) from error
    except OSError as error:
        pointer = output if output.exists() else recorder.spool.folder / SPARE_POINTER
        raise CutawayError(
            f"cannot write {output}: {error.strerror or error}; free some space, and read what was "
            f"recorded with `cutaway report {pointer}`"
        ) from error
    return partial(last_words, profile, device, saved_as)


def finish(recorder: Recorder, output: Path, quiet: bool, embed_sources: bool) -> None:
    assert recorder.background
    recorder.stop_recording()
    leave_pointers(recorder.session, output)
    device = None if quiet else device_of(sys.stderr)
    with closing(recorder.background), ExitStack() as once_written:
        with progress("Naming functions and writing the recording", not quiet):
            make_words = _write(recorder, output, device, embed_sources)
            once_written.callback(recorder.spool.remove)  # The profile's parts may lie beside it.
            words = make_words()
        _tell(words, quiet)


def _tell(words: LastWords, quiet: bool) -> None:
    leftovers = list(sweep_leftovers())
    # The program's status matters more than a summary that nobody is reading.
    with suppress(OSError):
        remark(*words.warnings)
        print(words.summary, end="", file=sys.stderr)
        if leftovers and not quiet:
            size = format_value(sum(each.disk_bytes for each in leftovers), Unit.BYTES)
            remark(
                f"killed recorders have left {counted(len(leftovers), 'spool')} of {size} in "
                f"{leftovers[0].folder.parent}; `cutaway doctor` tells how to finish them"
            )


def _short(path: Path) -> str:
    with suppress(OSError):
        return min(str(path), os.path.relpath(path), key=len)
    return str(path)
