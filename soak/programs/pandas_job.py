"""Prices orders row by row, and keeps a copy of a column for each day."""

import numpy as np
import pandas as pd

from soak.programs.plants import MEGABYTE, blocked, busy_lock, called, computing, keeping, say

ROWS, DAYS = 50_000, 30
history: list[object] = []


def archive(balances: "pd.Series") -> None:
    with keeping(2 * MEGABYTE):
        history.append(balances.copy())


def main() -> None:
    numbers = np.arange(ROWS)
    orders = pd.DataFrame({"price": numbers % 97, "count": numbers % 5, "discount": numbers % 3})
    with computing():
        net = orders.apply(lambda row: row["price"] * row["count"] - row["discount"], axis=1)
    ledger = busy_lock()
    with blocked():
        ledger.acquire()
    balances = pd.Series(np.ones(2 * MEGABYTE // 8))
    for _ in range(DAYS):
        archive(balances)
    called(archive, DAYS)
    say(net.groupby(orders["count"]).sum().to_dict(), len(history))


main()
