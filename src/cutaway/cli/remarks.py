"""Cutaway's own lines on stderr."""

import sys

from cutaway.model.text import printable


def remark(*messages: str) -> None:
    for message in messages:
        print(f"cutaway: {printable(message)}", file=sys.stderr)
