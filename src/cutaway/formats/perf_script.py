"""The text that `perf script` prints."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from cutaway.formats.importer import UNKNOWN, Importer, MalformedError
from cutaway.formats.text import lines_of, start_of
from cutaway.model.columnar import NONE
from cutaway.model.event_names import CLOCK_EVENTS, EVENT_ALIASES
from cutaway.model.profile import Kind, ProfileData
from cutaway.symbols.native import demangle

_SAMPLE = re.compile(
    r"(?P<name>\S.{0,63}?)\s++(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})\s++(?:\[(?P<cpu>\d{1,5})\]\s++)?"
    r"(?:(?P<time>\d{1,10}\.\d{1,9}):\s++)?(?:(?P<period>\d{1,18})\s++)?(?P<event>[^\s\d]\S{0,200}):(?:\s++(?P<rest>.*))?",
    re.ASCII,
)
_FRAME = re.compile(
    r"(?P<address>[0-9a-f]{1,16}) (?P<symbol>.*) \((?P<module>(?:[^()]++|\([^()]*+\))*+)\)"
)
_SOURCE_LINE = re.compile(r"(?P<file>\S+):(?P<line>\d{1,9})(?: \(inlined\))?")
_HEADER = re.compile(
    r"# event : name = (?P<name>[^,]+),.{0,100000}?sample_freq \} = (?P<amount>\d{1,18})"
)
_MODIFIERS = re.compile(r":[ukhIGHpPSDWe]+$|/[ukhIGHpP]*$|^cpu(_\w+)?/")


def recognises(start: bytes) -> bool:
    lines = [line for line in start_of(start).splitlines() if line.strip()]
    if any(line.startswith(("# event :", "# perf version")) for line in lines):
        return True
    lines = [line.strip()[:4096] for line in lines if not line.startswith("#")][:50]
    return any(
        (found := _SAMPLE.fullmatch(line)) and (found["time"] or not found["rest"])
        for line in lines
    )


@cache
def _event_name(text: str) -> str:
    name = _MODIFIERS.sub("", text)
    return EVENT_ALIASES.get(name, name)


def _period_in(line: str, header: re.Match[str]) -> int:
    amount = int(header["amount"])
    if ", freq = 1" not in line:
        return amount
    return 10**9 // amount if amount and _event_name(header["name"]) in CLOCK_EVENTS else NONE


def _samples(
    lines: Iterable[tuple[int, str]], periods: dict[str, int]
) -> Iterator[tuple[re.Match[str], list[list[str]]]]:
    """Each sample's first line, and its frames, each perhaps followed by its source line."""
    sample, frames = None, list[list[str]]()
    for number, line in lines:
        text = line.strip()
        if not text or line.startswith("#"):
            if header := _HEADER.match(line):
                periods[_event_name(header["name"])] = _period_in(line, header)
        elif (
            not line.startswith("\t")
            and (found := _SAMPLE.fullmatch(text))
            and (found["time"] or not _FRAME.fullmatch(text))
        ):
            if sample:
                yield sample, frames
            sample, frames = found, []
        elif sample and text.endswith(")") and " (" in text and not _SOURCE_LINE.fullmatch(text):
            frames.append([text])
        elif frames and line[0].isspace() and not re.match("[0-9a-f]+( |$)", text):
            frames[-1].append(text)
        elif sample and "PERF_RECORD_" not in text:
            raise MalformedError(f"line {number} is neither a sample nor a frame: {text[:60]!r}")
    if sample:
        yield sample, frames


def _add_frame(importer: Importer, text: str, source: str = "") -> int:
    frame, place = _FRAME.fullmatch(text), _SOURCE_LINE.fullmatch(source)
    if not frame:
        return importer.frame(UNKNOWN)
    module = frame["module"]
    if re.search(r"/vmlinux[^/]*$|^\[kernel\.", module):
        module = "[kernel]"
    elif re.search(r"/perf-\d+\.map$", module):
        module = "[jit]"
    return importer.frame(
        demangle(re.sub(r"\+0x[0-9a-f]+$", "", frame["symbol"])),
        "[inlined]" if module == "inlined" else module,
        line=int(place["line"]) if place else NONE,
        line_file=place["file"] if place and place["file"] != "??" else None,
        address=int(frame["address"], 16),
        kind=Kind.NATIVE,
    )


def read(path: Path, importer: Importer) -> ProfileData:
    read_lines(lines_of(path), importer)
    return importer.finish()


def read_lines(lines: Iterable[tuple[int, str]], importer: Importer) -> None:
    periods: dict[str, int] = {}
    frame_of = cache(lambda *texts: _add_frame(importer, *texts[:2]))
    thread_of = cache(lambda pid, tid, name: importer.thread(int(pid or tid), int(tid), name, name))
    for sample, frames in _samples(lines, periods):
        name = _event_name(sample["event"])
        period = int(sample["period"] or periods.get(name, NONE))
        if not frames and _FRAME.fullmatch(sample["rest"] or ""):
            frames = [[sample["rest"]]]
        seconds, _, fraction = (sample["time"] or "").partition(".")
        importer.add(
            importer.stack(frame_of(*texts) for texts in reversed(frames)),
            thread_of(sample["pid"], sample["tid"], sample["name"]),
            samples=1,
            time=period if name in CLOCK_EVENTS else NONE,
            timestamp=int(seconds + fraction.ljust(9, "0")) if seconds else NONE,
            cpu=int(sample["cpu"] or NONE),
            event=importer.event(name, periods.get(name, NONE)),
            events=period,
        )
