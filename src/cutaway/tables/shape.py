"""--columns, --sort, --limit and --depth."""

import difflib

import numpy as np

from cutaway.model.columnar import NONE, Array, order_of
from cutaway.model.errors import CutawayError
from cutaway.model.tree import Tree
from cutaway.query.query import Query
from cutaway.tables.columns import CATALOGUE
from cutaway.tables.result import Draft


def _known(name: str, draft: Draft) -> str:
    if name in draft.cells:
        return name
    close = difflib.get_close_matches(name, draft.cells, 3)
    advice = f"did you mean {' or '.join(close)}?" if close else f"it has: {', '.join(draft.cells)}"
    raise CutawayError(f"this view has no column {name!r}; {advice}")


def choose_columns(draft: Draft, request: str | None, for_screen: bool) -> list[str]:
    everything = [name for name in CATALOGUE if name in draft.cells]
    everything += [name for name in draft.cells if name not in CATALOGUE]
    words = [word.strip() for word in (request or "").split(",") if word.strip()]
    chosen = []
    if all(word[0] in "+-" for word in words):
        chosen = (
            [name for name in draft.screen_columns if name in draft.cells]
            if for_screen
            else everything.copy()
        )
    for word in words:
        if word == "all":
            chosen += everything
        elif word[0] == "-":
            unwanted = _known(word[1:], draft)
            chosen = [name for name in chosen if name != unwanted]
        else:
            chosen.append(_known(word.removeprefix("+"), draft))
    if not chosen:
        raise CutawayError("--columns leaves no column; name at least one")
    return list(dict.fromkeys(chosen))


def _ranks(draft: Draft, request: str | None) -> Array:
    """0 for the row that comes first."""
    count = len(next(iter(draft.cells.values())))
    name, _, direction = (request or draft.sort or "").partition(":")
    if not name and not request:
        return np.arange(count)
    if not name or direction not in ("", "asc", "desc"):
        raise CutawayError(f"--sort takes COLUMN, COLUMN:asc or COLUMN:desc, not {request!r}")
    _known(name, draft)
    name = name.removesuffix("_pct") if name.removesuffix("_pct") in draft.cells else name
    key = sortable(draft.cells[name])
    keys = [key == NONE, key if direction == "asc" else -key]  # Blanks come last.
    if (twin := name.replace("exclusive_", "inclusive_")) != name and twin in draft.cells:
        keys.append(-sortable(draft.cells[twin]))
    ranks = np.empty(count, np.int64)
    # order_of is faster, but takes only whole numbers.
    order = np.lexsort(keys[::-1]) if key.dtype == float else order_of(*keys)
    ranks[order] = np.arange(count)
    return ranks


def sortable(values: Array) -> Array:
    if values.dtype != object:
        return values
    texts = values.tolist()
    position = {text: index for index, text in enumerate(sorted(set(texts) - {None}))}
    return np.array([position.get(text, NONE) for text in texts], np.int64)


def arrange_rows(draft: Draft, query: Query) -> tuple[Array, int]:
    """The rows to show, in order, and how many more there are. A limit keeps the top rows of each
    block, and in a tree their ancestors too."""
    rank = _ranks(draft, query.sort)
    if draft.parent is not None:
        tree = Tree(draft.parent)
        rows = np.flatnonzero(tree.depth < (query.depth or len(tree)))
        worst_on_path = tree.along_paths(np.maximum, rank)
        kept = rows[order_of(worst_on_path[rows], tree.depth[rows])][: query.limit]
        return kept[order_of(tree.preorder(rank)[kept])], len(rows) - len(kept)
    block = np.zeros(len(rank), np.int8) if draft.block is None else draft.block
    rows = order_of(block, rank)
    place_in_block = np.arange(len(rows)) - np.searchsorted(block[rows], block[rows])
    kept = rows if query.limit is None else rows[place_in_block < query.limit]
    return kept, len(rows) - len(kept)
