"""Sets of labels, for everything that makes a profile."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from cutaway.model.columnar import NONE, TableBuilder
from cutaway.model.masking import masked_text
from cutaway.model.profile import Labels, LabelSets, ProfileData
from cutaway.model.text import storable


class LabelBuilder:
    def __init__(self) -> None:
        self._sets, self._labels = TableBuilder(LabelSets), TableBuilder(Labels)
        self._row_for = cache(self._add)

    def add(self, labels: Mapping[str, str]) -> int:
        """The set's row, or NONE if it is empty."""
        return self._row_for(tuple(labels.items())) if labels else NONE

    def _add(self, given: tuple[tuple[str, str], ...]) -> int:
        pairs = tuple(sorted((storable(key), _masked(key, value)) for key, value in given))
        row = self._sets.add(pairs, name=", ".join(f"{key}={value}" for key, value in pairs))
        for key, value in pairs:
            self._labels.add(label_set=row, key=key, value=value)
        return row

    def finish(self) -> dict[str, Any]:
        """The tables, as arguments for ProfileData."""
        return {"label_sets": self._sets.finish(), "labels": self._labels.finish()}


def _masked(key: str, value: str) -> str:
    return storable(masked_text(f"{key}={value}").removeprefix(f"{key}="))


def labels_by_set(profile: ProfileData) -> list[dict[str, str]]:
    sets: list[dict[str, str]] = [{} for _ in range(len(profile.label_sets))]
    labels = profile.labels
    for row, key, value in zip(labels.label_set, labels.key, labels.value, strict=True):
        sets[row][key] = value
    return sets
