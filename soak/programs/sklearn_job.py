"""Grows a forest on joblib's threads, and keeps scaled copies of its input."""

import time

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import normalize

from soak.programs.plants import (
    MEGABYTE,
    blocked,
    busy_lock,
    called,
    computing_in_a_pool,
    keeping,
    say,
    waiting,
)

ROWS, FEATURES = 12_500, 20
history: list[object] = []


def label(first: float, second: float) -> bool:
    return first * second > 0.25


def main() -> None:
    features = np.random.default_rng(1).random((ROWS, FEATURES))
    labels = [label(*row) for row in features[:, :2].tolist()]
    called(label, ROWS)
    forest = RandomForestClassifier(n_estimators=16, n_jobs=2, random_state=1)
    with computing_in_a_pool():
        forest.fit(features, labels)
    with waiting():
        time.sleep(0.3)
    registry = busy_lock()
    with blocked():
        registry.acquire()
    for _ in range(30):
        with keeping(2 * MEGABYTE):
            history.append(normalize(features))
    say(sum(tree.tree_.node_count for tree in forest.estimators_), len(history))


main()
