"""Tells whether a file is in the format of an export, which may then replace it."""

import re
import zlib
from pathlib import Path

from cutaway.formats import reader

_SNIFFED_BYTES = 1 << 16
_GZIP = 16 + zlib.MAX_WBITS
_STARTS = {
    "html": rb"(?s)<!doctype html>.{0,999}<title>[^<]*Cutaway",
    "firefox": rb'\{"meta":.*"preprocessedProfileVersion"',
    "parquet": rb"PAR1",
    "callgrind": rb"# callgrind format",
    "speedscope": rb"(?s)\{.*speedscope\.app/file-format",
}


def is_export(name: str, path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
        is_whole = not file.read(1)
    if is_packed := start.startswith(b"\x1f\x8b"):
        try:
            start = zlib.decompressobj(_GZIP).decompress(start, _SNIFFED_BYTES)
        except zlib.error:
            return False
    if is_packed != (name in ("firefox", "pprof")):
        return False
    if name == "folded":  # Its reader would take notes in which one line ends with a number.
        lines = start.splitlines() if is_whole else start.splitlines()[:-1]
        return bool(lines) and all(re.fullmatch(rb"\S.* \d+", line) for line in lines)
    if name == "pstats" and start in (b"{0", b"\xfb0"):  # with no function
        return True
    if name in _STARTS:
        return bool(re.match(_STARTS[name], start))
    return reader(name).recognises(start)
