"""Keeps a million objects of the size that is given, and then four million. Prints the RAM that
each further one took."""

import json
import sys
from pathlib import Path

FEW, MANY = 1_000_000, 4_000_000


def anonymous_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024


def fill(places: range) -> int:
    for place in places:
        kept[place] = b"x" * length
    return anonymous_bytes()


length = int(sys.argv[1]) - sys.getsizeof(b"")
kept = [b""] * MANY
with_few, with_many = fill(range(FEW)), fill(range(FEW, MANY))
print(json.dumps({"bytes": (with_many - with_few) / (MANY - FEW)}))
