"""Tells whether a file is in the format of an export, which may then replace it."""

import re
import zlib
from pathlib import Path

from cutaway.exports import writer

_SNIFFED_BYTES = 1 << 16
_GZIP = 16 + zlib.MAX_WBITS
_PAGE = rb"(?s)<!doctype html>.{0,999}<title>[^<]*Cutaway"


def is_export(name: str, path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if is_gzipped := start.startswith(b"\x1f\x8b"):
        try:
            start = zlib.decompressobj(_GZIP).decompress(start, _SNIFFED_BYTES)
        except zlib.error:
            return False
    if name == "html":
        return not is_gzipped and bool(re.match(_PAGE, start))
    is_whole = len(start) < _SNIFFED_BYTES
    return is_gzipped == writer(name).IS_GZIPPED and writer(name).recognises(start, is_whole)
