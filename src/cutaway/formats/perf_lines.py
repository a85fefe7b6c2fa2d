"""The kinds of line that `perf script` prints, whichever fields were chosen.

Nothing labels a field. They come in a fixed order, and each number has a width of its own, which
is all that tells a thread's id from a period, an address, or the end of the name "worker 2".
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

Layout = tuple[str, ...]
"""The fields that every sample of a file has."""


def _right_aligned(width: int, longest: int, digit: str = r"\d") -> str:
    padded = [f" {{{width - size}}}{digit}{{{size}}}" for size in range(1, width)]
    return f"(?:{'|'.join([*padded, f'{digit}{{{width},{longest}}}'])})"


def _left_aligned(width: int, longest: int, character: str) -> str:
    padded = [f"{character}{{{size}}} {{{width - size}}}" for size in range(1, width)]
    return f"(?:{'|'.join([f'{character}{{{width},{longest}}}', *padded])})"


_ADDRESS = _right_aligned(16, 16, "[0-9a-f]")
# Ids are five wide or, in newer versions of perf, seven.
_ID_DIGIT = r"[-\d]"
_ID = rf"(?= {{0,6}}-?\d++[ /])(?:{'|'.join(_right_aligned(n, 9, _ID_DIGIT) for n in (5, 7))})"
_ID_AFTER_PID = "|".join(_left_aligned(n, 9, _ID_DIGIT) for n in (5, 7))
_MODE = "[KUHGg]"
_DATE = r"\d{4}-\d\d-\d\d[ ]\d\d:\d\d:\d\d\.\d{6,9}"
_EVENT = r"(?P<event>[^\s\d][^\s:]{0,200}+(?P<subevent>:\S{1,200})?):"
_GUEST = r"(?:VM: *\d+ )?(?:VCPU:\d+ )?"
_BLANK_FLAGS = " " * 24  # Only branches have any.
_NO_FLAGS = f"(?:{_BLANK_FLAGS})?"
_NO_SHORT_NAME = r"(?! *+[a-f][0-9a-f]{0,4} )"  # Such as dd or cc1, which could be addresses.

_ALIGNED_HEAD = re.compile(
    rf"{_GUEST}(?:(?P<name> {{0,15}}+\S.{{0,15}}?)(?<!.{{17}}) )??"
    rf"(?:(?:(?P<pid>{_ID})/)?(?P<tid>(?(pid)(?:{_ID_AFTER_PID})|{_ID})) )?"
    r"(?:\[?(?P<cpu>(?<=\[)-?\d{2,5}(?=\])|(?(tid)[ \d]{2}\d|(?!)))\]? )?"
    rf"(?P<mode>{_MODE} {{5}})?"
    rf"(?:(?P<date>{_DATE}) )?"
    rf"(?:(?= {{0,4}}\d++\.)(?P<time>{_right_aligned(5, 11)}\.\d{{1,9}}): )?"
    rf"(?:(?P<period>{_right_aligned(10, 15)}| *+\d{{1,18}}(?(time)(?= +[^\s\d]\S*: )|(?!))) )?"
    rf"(?: *+{_EVENT} )?"
    # Free text may only follow a field that cannot be part of a name.
    rf"(?(time)|(?(subevent)|(?=^{_NO_SHORT_NAME}{_NO_FLAGS} ?{_ADDRESS} "
    rf"|(?!^)(?: *$| *{_ADDRESS} )|{_NO_FLAGS}[a-z_]+=)))"
    r"(?P<rest>.*)",
    re.ASCII,
)
# As other programs write it, or with its blanks squeezed.
_LOOSE_HEAD = re.compile(
    r"\s*+(?:(?P<name>\S.{0,63}?)\s++)??"
    r"(?:(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})\s++)?(?:\[(?P<cpu>-?\d{1,5})\]\s++)?"
    rf"(?:(?P<mode>{_MODE})\s++)?(?:(?P<date>{_DATE})\s++)?"
    r"(?:(?P<time>\d{1,10}\.\d{1,9}):\s++)?"
    rf"(?:(?:(?P<period>\d{{1,18}})\s++)?{_EVENT}\s)?"
    r"(?(time)|(?(tid)(?(event)|(?!))|(?!)))(?P<rest>.*)",
    re.ASCII,
)
_FROM_TIME = re.compile(
    r"(\d{1,11}\.\d{1,9}): ++(?:(\d{1,15}) ++)?([^\s\d]\S{0,200}):(?: (.*)|$)", re.ASCII
)
_TIMED = ("time",)
_ROOM_FOR_PADDING = " " * 8  # Editors trim the ends of lines.

_PAGE_SIZES = r"(?: (?:N/A|\d{1,4}[BKMG])){1,2}"
# Registers, branches, the instruction's bytes, instructions per cycle, and page sizes.
_LATER_FIELDS = re.compile(
    r" (?:ABI:\d|ilen: \d|insn: |\S*/[MP-]N?/[X-]/[A-]/\d|\t IPC: )" rf"|{_PAGE_SIZES} *$"
)
# It follows without a blank. A longer one is the hash that ends a Rust name.
_PHYSICAL_ADDRESS = re.compile(rf"(?<=\S){_ADDRESS}(?<![0-9a-f]{{12}})$|^{_ADDRESS}$")
_SAMPLED_ADDRESS = re.compile(rf".*( {_ADDRESS}(?: .*)?)")
_USUAL_FRAME = re.compile(rf" {_ADDRESS} \S++ \([^ ()]++\)")
_DATA_ADDRESS = re.compile(rf"{_ADDRESS} ")
_FRAME = re.compile(
    r"\s*+(?P<address>[0-9a-f]{1,16})(?: (?P<symbol>.*?))??"
    r"(?: \((?P<module>(?:[^()]++|\([^()]*+\))*+)\))?"
)
_AFTER_SOURCE = r"(?: \(discriminator \d+\))?(?P<inlined> \(inlined\))?"
_SOURCE = re.compile(rf"\s*+(?:(?P<file>.*):(?P<line>\d{{1,9}})|\S*\[[0-9a-f]+\]){_AFTER_SOURCE}")
_ONE_WORD_SOURCE = re.compile(rf"  \S*(?::\d{{1,9}}|\[[0-9a-f]+\]){_AFTER_SOURCE}")
# Source text, a derived metric, or a disassembled branch with its label.
_REMARK = re.compile(r"\|\d+ |.*\t *(?:metric|insn|ilen): |\t\S+:$")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")


class Frame(NamedTuple):
    address: int
    symbol: str
    module: str | None
    file: str | None
    line: int | None


class Owner(NamedTuple):
    """The fields before the time."""

    name: str | None = None
    pid: str | None = None
    tid: str | None = None
    cpu: str | None = None


class Head(NamedTuple):
    """A sample's first line."""

    owner: Owner = Owner()
    time: str | None = None
    period: str | None = None
    event: str | None = None
    rest: str = ""
    layout: Layout = ()


class HeadReader:
    """Most lines begin as an earlier one did, and only their remainder needs reading."""

    def __init__(self) -> None:
        self._owners: dict[str, Owner] = {}

    def familiar(self, line: str) -> Head | None:
        start = line[: line.rfind(" ", 0, line.find(": ")) + 1]
        if (owner := self._owners.get(start)) and (found := _FROM_TIME.match(line, len(start))):
            time, period, event, rest = found.groups("")
            return Head(owner, time, period, event, rest, _TIMED)
        return None

    def read(self, line: str) -> Head | None:
        if not (found := _fields_in(line + _ROOM_FOR_PADDING)):
            return None
        owner = Owner(*found.group("name", "pid", "tid", "cpu"))
        if found["time"] and not found["date"]:
            self._owners[line[: found.end("time") - len(found["time"].lstrip())]] = owner
        time, period, event, rest = found.group("time", "period", "event", "rest")
        return Head(owner, time, period, event, rest, _layout_of(found))


def _fields_in(line: str) -> re.Match[str] | None:
    aligned = _ALIGNED_HEAD.match(line)
    if aligned and aligned["time"]:
        return aligned
    loose = _LOOSE_HEAD.match(line)
    return loose if loose and (loose["time"] or not aligned) else aligned


def _layout_of(found: re.Match[str]) -> Layout:
    """Tracepoints have no period, where other events of the same file do."""
    if found["time"]:
        return _TIMED
    fields = ("tid", "event") if found["event"] else ("name", "tid", "period")
    return tuple(name for name in (*fields, "cpu", "mode", "date") if found[name])


def usual_layout(heads: Iterable[Head]) -> Layout:
    """A title, or a message of perf's, may look like a sample with fewer fields."""
    counts = Counter(head.layout for head in heads)
    if _TIMED in counts:
        return _TIMED
    return max(counts, key=lambda layout: (counts[layout], len(layout)), default=())


def without_later_fields(text: str) -> str:
    if later := _LATER_FIELDS.search(text):
        text = text[: later.start()]
    text = text.rstrip()
    return text[:-16] if _PHYSICAL_ADDRESS.match(text, max(len(text) - 16, 0)) else text


def is_remark(line: str) -> bool:
    return (line[:1] == "|" or "\t" in line) and bool(_REMARK.match(line))


def has_only_later_fields(line: str) -> bool:
    """They stand in the place of the blank line that ends a call stack."""
    return not without_later_fields(line)


def is_source(line: str) -> bool:
    return line[0] == " " and bool(_SOURCE.fullmatch(without_later_fields(line)))


def is_surely_source(line: str) -> bool:
    """With blanks in it, it may be a sample whose name is padded by two."""
    return bool(
        _ONE_WORD_SOURCE.match(line) and _ONE_WORD_SOURCE.fullmatch(without_later_fields(line))
    )


def is_frame(line: str) -> bool:
    return bool(_FRAME.fullmatch(line.rstrip()))


def sampled_frame(rest: str) -> str | None:
    """Without call stacks, it stands in the sample's line, after any address of data."""
    if not (rest := rest.rstrip()):
        return None
    if usual := _USUAL_FRAME.fullmatch(rest):
        return usual[0]
    rest = without_later_fields(rest)
    rest = rest.removeprefix(_BLANK_FLAGS)
    if found := _SAMPLED_ADDRESS.fullmatch(rest):
        return found[1]
    is_whole = rest.endswith(")") and not _DATA_ADDRESS.match(rest) and is_frame(rest)
    return rest if is_whole else None


def frame_in(text: str, source: str) -> Frame:
    frame, place = _FRAME.fullmatch(text.rstrip()), _SOURCE.fullmatch(without_later_fields(source))
    assert frame
    module = "inlined" if place and place["inlined"] and not frame["module"] else frame["module"]
    return Frame(
        int(frame["address"], 16),
        _OFFSET.sub("", frame["symbol"] or ""),
        module and _OFFSET.sub("", module),
        place["file"] if place and place["file"] != "??" else None,
        int(place["line"]) if place and place["line"] else None,
    )
