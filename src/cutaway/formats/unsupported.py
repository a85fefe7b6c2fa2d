"""Files that people will try and that are not read: what each is, and what to open instead."""

import re
from typing import Any

from cutaway.formats.text import start_of

_TO_PPROF = "convert it with `pprof -proto PROGRAM FILE > profile.pb.gz`"
_TO_FOLDED = "convert it to folded stacks"
_RECORD_MEMORY = "record the program with `cutaway record --method memory`"
_RECORD = "record the program with `cutaway record`"
_ITS_SOURCE = "open the profile that it was made from"

OTLP_START = re.compile(rb"(\n[\x80-\xff]{0,4}[\x01-\x7f]){3}\n\x0cservice\.name\x12")
"""Three nested fields, each with its length, lead to the resource's first attribute."""
_ZIP_NAME_OFFSET = 30
_FIRST_IN_DOCUMENTS = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/", b"mimetype")
# By how the file begins.
_BINARY = {
    rb"\0{8}\x03\0{15}|\0{4}\x03\0{7}": ("a gperftools CPU profile", _TO_PPROF),
    rb"gmon\x01\0": ("gprof's gmon.out", _RECORD),
    rb"FLR\0": ("a Java Flight Recorder file", _TO_FOLDED),
    rb"MOJ[\x01-\x08]": ("Austin's binary MOJO format", "convert it with `mojo2austin`"),
    rb"memray\0": ("a Memray capture", _RECORD_MEMORY),
    rb"go 1\.\d+ trace\0": ("a Go execution trace", "convert it with `go tool trace -pprof=TYPE`"),
    rb"Nettrace": ("a .NET trace", "convert it with `dotnet-trace convert --format speedscope`"),
    rb"SIMPLEPERF": ("a simpleperf report", "convert its perf.data to pprof"),
    rb"\x80[\x02-\x05].{0,16}line_profiler": ("a line_profiler file", _RECORD),
    rb"\x80[\x02-\x05][\x95}\](c]": ("a Python pickle", "save the profile as pstats"),
    rb"\x28\xb5\x2f\xfd": ("packed with zstd", "unpack it first"),
    rb"\xfd7zXZ\0": ("packed with xz", "unpack it first"),
    rb"BZh\d1AY&SY": ("packed with bzip2", "unpack it first"),
    rb"\x04\x22\x4d\x18": ("packed with LZ4", "unpack it first"),
    rb".{257}ustar[\0 ]": ("a tar archive", "unpack it first"),
    rb"SQLite format 3\0": ("an SQLite database", "export it as a Chrome trace or folded stacks"),
    rb"PAR1\x15": ("a Parquet table", _ITS_SOURCE),
    rb"\x7fELF": ("a program", "profile it with `cutaway record`"),
}
# By a line of the file, or by its first.
_TEXT = {
    r"\Aheap profile: *\d+: *\d+ *\[": ("a gperftools or Go heap profile as text", _TO_PPROF),
    r"\A--- (symbol|heapz?|growthz|contentionz?|mutex|threadz)\b[ \d:-]*$": (
        "a profile in one of gperftools' or Go's old text formats",
        _TO_PPROF,
    ),
    r"\A\w+ profile: total \d+$": ("a Go profile as text", "fetch it without `debug=1`"),
    r"\Aheap_v2/\d+$": ("a jemalloc heap profile", "convert it with `jeprof --collapsed`"),
    r"\Adesc: .*\ncmd: .*\ntime_unit: ": ("a Massif file", _RECORD_MEMORY),
    r"\Av [0-9a-f]+ \d+\n[xXI] ": ("a heaptrack file", "convert it with `heaptrack_print -F`"),
    r"\Av8-version,\d": ("V8's --prof log", "run Node with --cpu-prof"),
    r"^# Samples: .* of events? '": ("what `perf report` prints", "open the perf.data"),
    r"^ ?Performance counter stats for ": ("what `perf stat` prints", "use `perf record`"),
    r"^ *\d+ function calls (\(\d+ primitive calls\) )?in [\d.]+ ": (
        "a table that pstats printed",
        "save the profile with `python -m cProfile -o FILE`",
    ),
    r"^Showing nodes accounting for ": ("a table that pprof printed", _ITS_SOURCE),
    r"\AFlat profile:$": ("a table that gprof printed", _RECORD),
    r"^Timer unit: \S+ s$": ("a table that line_profiler printed", _RECORD),
    r"\AAnalysis of sampling ": ("what macOS's `sample` prints", _TO_FOLDED),
    r"^@\w*\[.{0,64}\n {4}\S": ("a bpftrace map of stacks", _TO_FOLDED),
    r"\A# tracer: \w+$": ("an ftrace log", _RECORD),
    r"\A(<\?xml[^>]*>\s*)?<(!DOCTYPE )?svg\b": ("a picture, such as a flame graph", _ITS_SOURCE),
    r"\A(?i:<!doctype html|<html)\b": ("a web page", _ITS_SOURCE),
}
# By the keys of the outermost object.
_JSON = {
    ("meta", "threads"): ("a Firefox Profiler file", _ITS_SOURCE),
    ("root_frame",): ("pyinstrument's JSON", "save it with `-r speedscope`"),
    ("frame_records",): ("a pyinstrument session", "save it with `--load FILE -r speedscope`"),
    ("elapsed_time_sec", "files"): ("a Scalene profile", _RECORD),
    ("snapshot", "edges"): ("a V8 heap snapshot", "open it in Chrome's developer tools"),
    ("dhatFileVersion",): ("a DHAT file", _RECORD_MEMORY),
}


def _refusal(kind: str, advice: str) -> str:
    return f"is {kind}, which Cutaway does not read; {advice}"


def refusal_by_start(start: bytes) -> str | None:
    if start.startswith(b"PK\x03\x04"):
        is_document = start.startswith(_FIRST_IN_DOCUMENTS, _ZIP_NAME_OFFSET)
        return _refusal("a spreadsheet or a document", "export it as CSV") if is_document else None
    if OTLP_START.match(start):  # It may have no NUL for long, and so pass for text.
        return _refusal("an OTLP message", _ITS_SOURCE)
    if text := start_of(start)[:8192].lstrip("\n"):
        kinds = (about for mark, about in _TEXT.items() if re.search(mark, text, re.MULTILINE))
    else:
        kinds = (about for mark, about in _BINARY.items() if re.match(mark, start, re.DOTALL))
    return next((_refusal(*about) for about in kinds), None)


def refusal_of_json(content: Any) -> str | None:
    if not isinstance(content, dict):
        return None
    if isinstance(content.get("head"), dict) and "selfSize" in content["head"]:
        return _refusal("a V8 heap profile", "open it in Chrome's developer tools")
    return next(
        (_refusal(*about) for keys, about in _JSON.items() if content.keys() >= {*keys}), None
    )
