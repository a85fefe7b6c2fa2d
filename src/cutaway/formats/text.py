"""Reading files within limits, however they were saved."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cutaway.formats.importer import MalformedError

LONGEST_LINE = 16 << 20
LARGEST_WHOLE = 512 << 20
"""For formats that have to be held in memory to be read."""


def start_of(content: bytes) -> str:
    """For recognising a format. Empty if it is not text."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    return "" if "\0" in text else text.replace("\r", "\n").replace("\n\n", "\n")


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="backslashreplace") as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise MalformedError(f"line {number} is longer than {LONGEST_LINE >> 20} MiB")
            yield number, line.rstrip("\n")


def content_of(path: Path) -> bytes:
    if path.stat().st_size > LARGEST_WHOLE:
        raise MalformedError(f"such a file may have {LARGEST_WHOLE >> 20} MiB at most")
    return path.read_bytes()


def is_json(start: bytes) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', start_of(start)))


def json_of(path: Path) -> Any:
    content = content_of(path)
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    del content
    if text.startswith("[") and text.endswith(("}", ",")):  # A trace need not close its list.
        text = text.removesuffix(",") + "]"
    try:
        return json.loads(text)
    except RecursionError as error:
        raise MalformedError("it is nested more than about 1,000 levels deep") from error
    except json.JSONDecodeError as error:
        raise MalformedError(f"it is cut short or damaged at line {error.lineno}") from error
