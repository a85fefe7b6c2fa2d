"""About a second in three functions, of which the first does so many percent of its usual work."""

import json
import re
import sys


def parse(count: int) -> None:
    total = 0
    for number in range(count):
        total += number * number % 7


def encode() -> None:
    for number in range(8000):
        json.dumps({"a": number, "b": [1, 2, 3]})


def search() -> None:
    for _ in range(15_000):
        re.findall(r"\w+", "the quick brown fox jumps")


for _ in range(20):
    parse(4000 * int(sys.argv[1]))
    encode()
    search()
