"""The text that `perf script` prints."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice, pairwise
from pathlib import Path

from cutaway.formats import perf_lines
from cutaway.formats.importer import UNKNOWN, Importer, MalformedError
from cutaway.formats.perf_events import Events
from cutaway.formats.perf_lines import Head, HeadReader, Layout, Owner
from cutaway.formats.text import lines_of, start_of
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, ProfileData
from cutaway.symbols.demangling import demangle

Lines = Iterable[tuple[int, str]]

_SIDE_BAND = "PERF_RECORD_"
_LOST = re.compile(r"PERF_RECORD_LOST\w* lost (\d{1,18})")
_MODULE = re.compile(r" \(.*\)\s*$")
_LINES_TO_JUDGE_BY = 200
_MOST_LINES_AHEAD = 100_000
_ALIGNED_FRAME = re.compile(r"(?:\t| {4}| {8})(?=[ 0-9a-f]{16}(?: |$)) *[0-9a-f]+(?: |$)")
_PADDED = re.compile(r"  [^;]*|(?= |.*  \d)[^;]* ")
_NO_FRAMES = "The file does not say where samples fell; print it with `perf script -F +ip,+sym`."
_NO_SYMBOLS = "The file has addresses but no names; print it with `perf script -F +sym`."
_NO_TIMESTAMPS = "The file's times are steps, as --deltatime prints, so there is no timeline."


def recognises(start: bytes) -> bool:
    lines = [line for line in start_of(start).splitlines() if line.strip()]
    if any(line.startswith(("# event :", "# perf version")) for line in lines):
        return True
    lines = [line[:4096] for line in lines if not line.startswith("#")][:50]
    if any(_ALIGNED_FRAME.match(line) or f" {_SIDE_BAND}" in f" {line}" for line in lines):
        return True
    heads = list(map(HeadReader().read, filter(_may_be_head, lines)))
    if any(head and _is_unmistakable(head) for head in heads):
        return True
    # Short folded stacks have the look of a name and an id, but not the padding.
    is_padded = all(_PADDED.fullmatch(line) for line in lines)
    return bool(heads) and all(head and (is_padded or _has_frame(head)) for head in heads)


def _has_frame(head: Head) -> bool:
    return bool(perf_lines.sampled_frame(head.rest))


def _is_unmistakable(head: Head) -> bool:
    if head.time or "date" in head.layout:
        return True
    is_folded = ";" in head.rest
    return (
        bool(head.event and (head.owner.tid or head.period or _has_frame(head))) and not is_folded
    )


def _may_be_head(line: str) -> bool:
    return not (
        line.startswith(("\t", "#"))
        or _SIDE_BAND in line
        or perf_lines.has_only_later_fields(line)
        or perf_lines.is_surely_source(line)
        or perf_lines.is_remark(line)
    )


def _first_heads(lines: Iterator[tuple[int, str]]) -> tuple[list[Head], Lines]:
    """And all the lines again."""
    reader, heads, seen = HeadReader(), list[Head](), []
    for number, line in islice(lines, _MOST_LINES_AHEAD):
        seen.append((number, line))
        if _may_be_head(line) and (head := reader.read(line)):
            heads.append(head)
            if len(heads) == _LINES_TO_JUDGE_BY:
                break
    return heads, chain(seen, lines)


def _has_steps_for_times(heads: list[Head]) -> bool:
    """perf prints samples in the order of time, with few exceptions."""
    times = [_nanoseconds(head.time) for head in heads if head.time]
    falls = sum(later < earlier for earlier, later in pairwise(times))
    return falls > len(times) / 10 and min(times) < max(times) / 2 and times[0] < 10**9


@dataclass(slots=True)
class _Sample:
    head: Head
    frames: list[str]
    """Innermost first. A frame's source follows it after a newline."""
    has_stack: bool = False


class _Parser:
    def __init__(self, layout: Layout, events: Events) -> None:
        self._layout, self._events = layout, events
        self._sample: _Sample | None = None
        self._heads = HeadReader()
        self._sampled_frame = lru_cache(1 << 16)(perf_lines.sampled_frame)
        self._known_frames: set[str] = set()
        self._known_sources: set[str] = set()
        self._has_begun = self._is_in_stack = self._is_in_side_band = False
        self.lost = 0

    def samples(self, lines: Lines) -> Iterator[_Sample]:
        for number, line in lines:
            sample = self._sample
            if self._is_in_stack and sample and line in self._known_frames:
                sample.frames.append(line)
            elif not line or line.isspace():
                self._is_in_stack = False
            elif not self._take(line) and self._has_begun:  # A title may stand above the first.
                raise MalformedError(
                    f"line {number} is neither a sample nor a frame: {line.strip()[:60]!r}"
                )
            elif sample and self._sample is not sample:
                yield sample
        if self._sample:
            self._check_whole(self._sample)
            yield self._sample

    def _take(self, line: str) -> bool:
        """False if the line is of no known kind."""
        if line in self._known_frames:
            self._take_frame(line)
        elif line in self._known_sources:
            self._take_source(line)
        elif (head := self._heads.familiar(line)) and self._is_sample(head, line):
            self._begin(head)
        elif line[0] == "#":
            self._events.take_header(line)
        elif perf_lines.is_surely_source(line):
            self._known_sources.add(line)
            self._take_source(line)
        elif perf_lines.is_remark(line) or (
            self._is_in_stack and line[0] == " " and perf_lines.has_only_later_fields(line)
        ):
            self._is_in_stack = False
        elif _SIDE_BAND in line and line[0] != "\t":
            self._sample, self._is_in_stack, self._is_in_side_band = None, False, True
            self.lost += sum(map(int, _LOST.findall(line)))
        elif line[0] != "\t" and (head := self._heads.read(line)) and self._is_sample(head, line):
            self._begin(head)
        elif perf_lines.is_frame(line) and (line[0].isspace() or line.endswith(")")):
            self._known_frames.add(line)
            self._take_frame(line)
        elif perf_lines.is_source(line):
            self._take_source(line)
        else:
            return self._is_in_side_band and line[0].isspace()
        return True

    def _is_sample(self, head: Head, line: str) -> bool:
        return head.layout == self._layout and _SIDE_BAND not in line and "\tmetric:" not in line

    def _begin(self, head: Head) -> None:
        frame = head.rest and self._sampled_frame(head.rest)
        self._sample, self._has_begun = _Sample(head, [frame] if frame else []), True
        self._is_in_stack = self._is_in_side_band = False

    def _take_frame(self, line: str) -> None:
        if not self._is_in_stack and not self._layout and not self._awaits_stack():
            self._begin(Head())
        if sample := self._sample:  # If not, the file begins in the middle of a stack.
            if not sample.has_stack:  # What looked like its frame was a tracepoint's text.
                sample.frames, sample.has_stack = [], True
            sample.frames.append(line)
            self._is_in_stack = True

    def _awaits_stack(self) -> bool:
        return bool(self._sample and not self._sample.frames)

    def _take_source(self, line: str) -> None:
        if self._sample and self._sample.frames and "\n" not in self._sample.frames[-1]:
            self._sample.frames[-1] += "\n" + line

    def _check_whole(self, last: _Sample) -> None:
        """A frame that lacks its end would pass for another function."""
        without_module = [each for each in self._known_frames if not _MODULE.search(each)]
        if len(self._known_frames) > 1 and without_module and without_module == last.frames[-1:]:
            raise MalformedError(f"it is cut short, at {last.frames[-1].strip()[:60]!r}")


def _add_frame(importer: Importer, text: str) -> int:
    own_line, _, source = text.partition("\n")
    frame = perf_lines.frame_in(own_line, source)
    module = frame.module or UNKNOWN
    if re.search(r"/vmlinux[^/]*$|^\[kernel\.", module):
        module = "[kernel]"
    elif re.search(r"/perf-\d+\.map$", module):
        module = "[jit]"
    return importer.frame(
        demangle(frame.symbol),
        "[inlined]" if module == "inlined" else module,
        line=frame.line or NONE,
        line_file=frame.file,
        address=frame.address,
        kind=Kind.NATIVE,
    )


def _add_thread(importer: Importer, owner: Owner) -> int:
    pid, tid, name = owner.pid, owner.tid, (owner.name or "").strip()
    return importer.thread(int(pid or tid or NONE), int(tid or NONE), name, name)


def _nanoseconds(time: str) -> int:
    seconds, _, fraction = time.partition(".")
    value = int(seconds + fraction.ljust(9, "0"))
    # With --reltime, what came before the first sample wraps around.
    return value if value < 2**63 else value - 2**64


def read(path: Path, importer: Importer) -> ProfileData:
    read_lines(lines_of(path), importer)
    return importer.finish()


def read_lines(lines: Lines, importer: Importer) -> None:
    heads, lines = _first_heads(iter(lines))
    events, warnings = Events(importer), importer.run.warnings
    parser = _Parser(perf_lines.usual_layout(heads), events)
    has_timestamps, last_frame = not _has_steps_for_times(heads), None
    frame_of = cache(lambda text: _add_frame(importer, text))
    stack_of = lru_cache(1 << 12)(lambda *texts: importer.stack(map(frame_of, reversed(texts))))
    thread_of = cache(lambda owner: _add_thread(importer, owner))
    for sample in parser.samples(lines):
        head, frames = sample.head, sample.frames
        event, amount, spent = events.of_sample(head.event, head.period)
        importer.add(
            stack_of(*frames),
            thread_of(head.owner),
            samples=1,
            time=spent,
            timestamp=_nanoseconds(head.time) if head.time and has_timestamps else NONE,
            cpu=int(head.owner.cpu or NONE),
            event=event,
            events=amount,
        )
        last_frame = frames[0] if frames else last_frame
    if not last_frame:
        warnings.append(_NO_FRAMES)
    elif not perf_lines.frame_in(last_frame.partition("\n")[0], "").symbol:
        warnings.append(_NO_SYMBOLS)
    if not has_timestamps:
        warnings.append(_NO_TIMESTAMPS)
    if parser.lost:
        warnings.append(f"perf lost {parser.lost:,} records, which the totals lack.")
