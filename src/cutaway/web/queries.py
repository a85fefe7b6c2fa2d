"""From the page's address to a Query."""

import re
from collections.abc import Mapping
from typing import Any, cast, get_args

import numpy as np

from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.query import FrameMode, Query
from cutaway.query.shown_names import short_names_of
from cutaway.views.registry import VIEWS

MOST_TREE_ROWS = 10_000
MOST_ROWS = {"call-tree": MOST_TREE_ROWS, "waits": 1_000_000, "span-list": 100_000}
BETWEEN_LABELS = "\x1f"

_NO_FILTERS = Filters()

Parameters = Mapping[str, str]


def query_of(asked: Parameters, start: Filters = _NO_FILTERS) -> Query:
    """The address's filters go over those of `start`."""
    view, frames = asked.get("view", "summary"), asked.get("frames", "mixed")
    view = "call-tree" if view == "flame" else view
    if view not in VIEWS or frames not in get_args(FrameMode):
        raise CutawayError("this address names a view or frame mode that does not exist")
    # The address keeps what other tabs need; each view takes only what applies to it.
    method = VIEWS[view].method or asked.get("method")
    if method not in (None, *METHODS):
        raise CutawayError("this address names a method that does not exist")
    given: dict[str, Any] = {name: asked.get(declared.key) for name, declared in FILTERS.items()}
    if "label" in asked:
        given["label"] = labels_in(asked)
    filters = start.narrowed(**given)
    options: dict[str, Any] = {name: asked[name] for name in ("function", "root") if name in asked}
    options |= {name: True for name in ("invert", "asm", "hot_path") if name in asked}
    options = {name: value for name, value in options.items() if name in VIEWS[view].options}
    if "top" in asked and view in ("functions", "modules"):
        options |= {"split": "thread", "top_threads": 3}
    return Query(
        view,
        method,
        filters,
        sort=asked.get("sort"),
        limit=MOST_ROWS.get(view),
        depth=2 if view == "modules" and "lines" not in asked else None,
        by="package" if "package" in asked and (view == "modules" or filters.module) else "module",
        frames=cast(FrameMode, frames),
        **options,
    )


def labels_in(asked: Parameters) -> list[str]:
    return asked["label"].split(BETWEEN_LABELS) if asked.get("label") else []


def number_in(word: str) -> int | None:
    """If the word stands for one span, function or the like, and not for a name."""
    return int(word[1:]) if re.fullmatch(r"#\d{1,17}", word) else None


def labels_of(profile: ProfileData, asked: Parameters) -> dict[str, str]:
    """Names for what the address gives by number."""
    processes, threads = profile.processes, profile.threads
    labels = {}
    for key, names, ids in (
        ("process", processes.name, processes.pid),
        ("thread", threads.name, threads.tid),
        ("resource", profile.resources.name, None),
        ("function", profile.functions.name, None),
        ("root", profile.functions.name, None),
    ):
        word = asked.get(key, "")
        if word.isdecimal() and ids is not None and len(rows := np.flatnonzero(ids == int(word))):
            word = f"#{rows[-1] + 1}"
        if word[:1] == "#" and word[1:].isdecimal() and 0 < int(word[1:]) <= len(names):
            row = int(word[1:]) - 1
            name = profile.remembered(short_names_of).of(names[row])
            labels[key] = name + ("" if ids is None or ids[row] < 0 else f" ({ids[row]})")
    if 0 < (number := number_in(asked.get("span", "")) or 0) <= len(profile.spans):
        name = profile.span_names.name[profile.spans.span_name[number - 1]]
        labels["span"] = f"#{number} {name}"
    return labels


def in_words(filters: Filters) -> dict[str, str]:
    """Those that were given, by their keys in the address."""
    words = {}
    for name, declared in FILTERS.items():
        value = getattr(filters, name)
        if mark := getattr(filters, f"{name}_mark", None):
            words[declared.key] = mark
        elif value != getattr(_NO_FILTERS, name):
            words[declared.key] = ", ".join(map(str, value if type(value) is tuple else [value]))
    return words
