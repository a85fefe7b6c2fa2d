"""Single events a stretch of time at a time, for the little that no sum can answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cutaway.model.columnar import Array
from cutaway.model.scan import Scan, least, most, total
from cutaway.model.store import Store

BATCH_ROWS = 500_000
_BINS, _FOREVER = 8192, 2**62


def stretches(store: Store, *scans: Scan) -> list[tuple[int, int]]:
    """They cover all time. In each, about BATCH_ROWS of these events begin, at most."""
    if sum(store.size(scan.table) for scan in scans) <= BATCH_ROWS:
        return [(-_FOREVER, _FOREVER)]
    ranges = [
        store.totals(Scan(scan.table), first=least("timestamp"), last=most("timestamp"))
        for scan in scans
    ]
    first = min(each["first"] for each in ranges)
    width = (max(each["last"] for each in ranges) - first) // _BINS + 1
    counts = Counter[int]()
    for scan in scans:
        binned = scan.adding(bin=f"(timestamp - {first}) // {width}")
        found = store.group(binned, ["bin"], rows=total("1"))
        counts.update(dict(zip(found["bin"].tolist(), found["rows"].tolist(), strict=True)))
    edges, rows = [], 0
    for number, count in sorted(counts.items()):
        if rows and rows + count > BATCH_ROWS:
            edges.append(first + number * width)
            rows = 0
        rows += count
    return list(pairwise([-_FOREVER, *edges, _FOREVER]))


def batches(store: Store, scan: Scan, columns: Sequence[str]) -> Iterator[dict[str, Array]]:
    """Each event that has a time, once."""
    for start, end in stretches(store, scan):
        yield store.rows(scan.where(f"timestamp >= {start} AND timestamp < {end}"), columns)
