"""Ids that come from content alone, so that the same code has the same in every recording.

What varies with the samples that happened to be taken, with --mine or with --embed-sources takes
no part. Files hold these keys, so a change here needs a new version of the format.
"""

from hashlib import blake2b

import numpy as np

from cutaway.model.columnar import Array, lookup
from cutaway.model.profile import ProfileData
from cutaway.model.tree import Tree, scrambled

KEYED_TABLES = ("functions", "frames", "stacks")
"""Those that show their keys."""


def content_keys(profile: ProfileData) -> dict[str, Array]:
    """For each table of code, in the order in which they refer to each other."""
    modules, sources = profile.modules, profile.sources
    functions, frames = profile.functions, profile.frames
    module = of_texts(modules.name, modules.path, modules.package, modules.identity)
    source = of_texts(sources.path, sources.digest)
    function = chained(
        of_texts(functions.name, functions.kind),
        module[functions.module],
        functions.is_unnamed,
        lookup(source, functions.source),
        functions.first_line,
        functions.python_minor,
    )
    frame = chained(
        function[frames.function],
        lookup(source, frames.source),
        frames.line,
        frames.address,
        frames.code_start,
        frames.inline_depth,
    )
    tasks, span_names = profile.tasks, profile.span_names
    return {
        "modules": module,
        "sources": source,
        "functions": function,
        "frames": frame,
        "stacks": of_paths(profile.tree, frame[profile.stacks.frame]),
        # By name alone: a handler is the same one after its file has been edited.
        "tasks": of_texts(tasks.name),
        "span_names": of_texts(span_names.name, span_names.kind),
    }


def of_paths(tree: Tree, own: Array) -> Array:
    """For each node, from its own key and those of its ancestors."""
    key = own.copy()
    for level in tree.levels[1:]:
        key[level] = chained(key[tree.parent[level]], key[level])
    return key


def of_texts(*columns: Array) -> Array:
    def digest(row: tuple[str | None, ...]) -> bytes:
        text = "\0".join("\1" if each is None else each for each in row)
        return blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()

    return np.frombuffer(b"".join(map(digest, zip(*columns, strict=True))), "<i8")


def chained(first: Array, *others: Array) -> Array:
    """A key for each row of integers."""
    key = first.view(np.uint64)
    for column in others:
        key = scrambled(key) + column.astype(np.int64, copy=False).view(np.uint64)
    return scrambled(key).view(np.int64)
