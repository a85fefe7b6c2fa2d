"""Makes and drops small objects, a few calls deep. Prints the best of several rounds."""

import json
import time


class Point:
    def __init__(self, x: int, label: str) -> None:
        self.x, self.label = x, label


def make(count: int) -> list[dict[str, Point]]:
    return [{"point": Point(number, str(number))} for number in range(count)]


def timed() -> float:
    start = time.perf_counter()
    for _ in range(40):
        make(500)
    return time.perf_counter() - start


print(json.dumps({"seconds": min(timed() for _ in range(10))}))
