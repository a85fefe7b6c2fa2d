"""The viewer as one file, with the answers that it needs inside it."""

import base64
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.query.query import Query
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import take
from cutaway.views.engine import Views
from cutaway.web import payloads
from cutaway.web.payloads import Json
from cutaway.web.queries import MOST_TREE_ROWS, in_words

MOST_FUNCTIONS = 5000
_PAGE = Path(__file__).with_name("page")
_VIEWS = ("summary", "flame", "functions", "caller-callee")


def _answers(views: Views, query: Query, has_every_method: bool, has_flame: bool) -> Json:
    summary = views.whole_summary(query) if has_every_method else views.table(query)
    measure = next(iter(summary.totals))
    functions = views.table(
        replace(query, view="functions", sort=f"inclusive_{measure}", limit=MOST_FUNCTIONS)
    )
    pairs, kept = call_graph(views.selection(query)).pairs(), functions.column("function_id") - 1
    pairs = take(pairs, np.isin(pairs["caller"], kept) & np.isin(pairs["callee"], kept))
    return {
        "summary": payloads.summary(summary),
        "functions": payloads.describe(functions),
        "flame": has_flame
        and payloads.call_tree_flame(
            views.table(replace(query, view="call-tree", limit=MOST_TREE_ROWS))
        ),
        "cells": {name: functions.values(name) for name in functions.names},
        "pairs": {
            name: np.where(values == NONE, np.array(None), values).tolist()
            for name, values in pairs.items()
        },
    }


def _as_data(script: Path) -> str:
    text = script.read_text().replace('from "./', 'from "')
    return f"data:text/javascript;base64,{base64.b64encode(text.encode()).decode()}"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def page_of(views: Views, query: Query) -> bytes:
    about = payloads.about(views.profile)
    asked = query.method or query.filters.implied_method
    methods = [asked] if asked else views.profile.run.methods
    answers = [
        _answers(views, replace(query, method=method), not asked, about["has_stacks"])
        for method in methods
    ]
    about |= {
        "methods": [each["summary"]["method"] for each in answers],
        "events": [],
        "lacked_filters": [*about["filters"], "root"],
        "fixed_filters": in_words(query.filters),
        "frames": [query.frames],
        "views": [view for view in about["views"] if view["name"] in _VIEWS],
    }
    # No `<` is left, so no name can end the script element.
    data = json.dumps({"about": about, "answers": answers}, separators=(",", ":")).replace(
        "<", "\\u003c"
    )
    modules = json.dumps({"imports": {path.name: _as_data(path) for path in _PAGE.glob("*.js")}})
    style, start = (_PAGE / "style.css").read_text(), 'import "main.js";'
    policy = (
        f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src data: "
        f"{_digest(modules)} {_digest(start)}"
    )
    page = (_PAGE / "index.html").read_text()
    page = page.replace(
        '<link rel="stylesheet" href="style.css">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><style>{style}</style>',
    )
    return page.replace(
        '<script type="module" src="main.js"></script>',
        f'<script type="importmap">{modules}</script><script type="module">{start}</script>'
        f'<script type="application/json" id="embedded">{data}</script>',
    ).encode()
