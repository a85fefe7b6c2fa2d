"""Austin's text: folded stacks under a process and a thread, with a line for each sample."""

import re
from functools import cache
from pathlib import Path

from cutaway.formats.folded import add_frame
from cutaway.formats.importer import DEEPEST_STACK, Importer, MalformedError, amount
from cutaway.formats.text import lines_of, start_of
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit

_OWNER = r"P(?P<pid>\d{1,9});T(?P<thread>[0-9a-fx:]{1,40})"
_SAMPLE = re.compile(
    rf"{_OWNER}(?:;(?P<frames>.*))?\s(?P<first>-?\d{{1,18}})(?:,[01],(?P<bytes>-?\d{{1,18}}))?"
)
_MODE = re.compile(r"# *mode: *(\w+)", re.IGNORECASE)
_ABOUT_WALL = "Austin measured wall time, so the times have waiting in them."
_ABOUT_MODE = {
    "wall": _ABOUT_WALL,
    "full": _ABOUT_WALL,
    None: "The file lacks Austin's `# mode:` line, so its amounts are taken for microseconds.",
}


def recognises(start: bytes) -> bool:
    lines = (line.strip() for line in start_of(start).splitlines())
    first = next((line for line in lines if line and line[0] != "#"), "")
    return bool(re.match(rf"{_OWNER}[; ]", first))


def _add_thread(importer: Importer, pid: str, thread: str) -> int:
    """The interpreter's number may stand before the thread's."""
    tid = thread.rpartition(":")[2]
    if tid.isdecimal() and int(tid) < 2**31:
        return importer.thread(int(pid), int(tid))
    return importer.thread(int(pid), name=thread)


def read(path: Path, importer: Importer) -> ProfileData:
    frame_of = cache(lambda text: add_frame(importer, text))
    thread_of = cache(lambda pid, thread: _add_thread(importer, pid, thread))
    mode = None
    for number, line in lines_of(path):
        if not (line := line.strip()) or line[0] == "#":
            mode = found[1].lower() if (found := _MODE.match(line)) else mode
            continue
        if not (sample := _SAMPLE.fullmatch(line)):
            raise MalformedError(f"line {number} is not a sample: it ends {line[-60:]!r}")
        names = filter(None, (sample["frames"] or "").split(";", DEEPEST_STACK))
        stack, thread = (
            importer.stack(map(frame_of, names)),
            thread_of(*sample.group("pid", "thread")),
        )
        time = NONE if mode == "memory" else amount(int(sample["first"]) * 1000)
        if change := sample["first"] if mode == "memory" else sample["bytes"]:
            growth, shrinkage = (
                importer.event(name, unit=Unit.BYTES) for name in ("growth", "shrinkage")
            )
            event = shrinkage if int(change) < 0 else growth
            importer.add(stack, thread, 1, time, event=event, events=abs(int(change)))
        else:
            importer.add(stack, thread, 1, time)
    if mode in _ABOUT_MODE:
        importer.run.warnings.append(_ABOUT_MODE[mode])
    return importer.finish()
