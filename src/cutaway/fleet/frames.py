"""Frames as a file has them: each row whole, with its function, module and source."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import RowKind, Rows, details_of
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.profile import Frames, ProfileData, Role

_BYTECODE_BUDGET = 5_000
"""For each slice, before compression."""
_PATHS = ("module_path", "source")
"""In `details`, true stands for the row's own `path`."""
_NUMBERS = ("first_line", "last_line", "address", "python_minor")


def frame_rows(profile: ProfileData, frames: Array, keys: Array) -> Rows:
    """For these ids. `keys` has those of all frames."""
    table, sources = profile.frames.take(frames), profile.sources
    of_function = cache(lambda function: _function_details(profile, function))
    details = []
    for function, source, code_start, depth in zip(
        table.function.tolist(),
        table.source.tolist(),
        table.code_start.tolist(),
        table.inline_depth.tolist(),
        strict=True,
    ):
        own = {"code_start": code_start, "inline_depth": depth}
        if source not in (NONE, profile.functions.source[function]):
            own["line_digest"] = sources.digest[source] or ""
        whole, path = of_function(function) | own, None if source == NONE else sources.path[source]
        details.append(
            details_of(**whole | {key: True for key in _PATHS if path and whole[key] == path})
        )
    return Rows.of_kind(
        RowKind.FRAME,
        frame=keys[frames],
        name=profile.functions.name[table.function],
        path=lookup(sources.path, table.source),
        line=table.line,
        address=table.address,
        details=details,
    ).take(np.lexsort((table.address, table.function)))


def _function_details(profile: ProfileData, function: int) -> dict[str, Any]:
    functions, modules, sources = profile.functions, profile.modules, profile.sources
    module, source = functions.module[function], functions.source[function]
    return {
        "kind": functions.kind[function],
        "role": functions.role[function],
        "module": modules.name[module],
        "module_path": modules.path[module],
        "package": modules.package[module],
        "identity": modules.identity[module],
        "source": None if source == NONE else sources.path[source],
        "digest": None if source == NONE else sources.digest[source],
        "is_unnamed": bool(functions.is_unnamed[function]) or None,
    } | {name: int(getattr(functions, name)[function]) for name in _NUMBERS}


def bytecode_rows(profile: ProfileData, weights: Array, a_frame: Array) -> Rows:
    """For the functions with the greatest weights. `a_frame` has the key of a frame of each."""
    functions = profile.functions
    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
    chosen, room = list[int](), _BYTECODE_BUDGET
    for function in ranked.tolist():
        size = len(functions.bytecode[function] or b"") + len(functions.line_table[function] or b"")
        # The heaviest is kept whatever its size.
        if size and (size <= room or not chosen):
            chosen.append(function)
            room -= size
    return Rows.of_kind(
        RowKind.BYTECODE,
        frame=a_frame[chosen],
        content=functions.bytecode[chosen],
        line_table=functions.line_table[chosen],
    )


def source_rows(profile: ProfileData, frames: Array, keys: Array) -> Rows:
    """The text of those frames' files, if it is embedded and the user's own. A library's would
    make every slice a megabyte. `keys` has those of all sources."""
    table, sources = profile.frames.take(frames), profile.sources
    is_own = (profile.functions.role[table.function] == Role.USER) & (table.source != NONE)
    chosen = [each for each in sorted(set(table.source[is_own])) if sources.content[each]]
    return Rows.of_kind(
        RowKind.SOURCE,
        frame=keys[chosen],
        path=sources.path[chosen],
        details=[details_of(digest=digest) for digest in sources.digest[chosen]],
        content=sources.content[chosen],
    )


def add_contents(tables: dict[str, Any], rows: Rows, frames: KeyIndex) -> None:
    bytecodes = rows.take(rows.kind == RowKind.BYTECODE)
    function = tables["frames"].function[frames.rows(bytecodes.frame)]
    tables["functions"].bytecode[function] = bytecodes.content
    tables["functions"].line_table[function] = bytecodes.line_table
    texts, sources = rows.take(rows.kind == RowKind.SOURCE), tables["sources"]
    digests = [json.loads(each)["digest"] for each in texts.details]
    by_digest = dict(zip(digests, texts.content, strict=True))
    sources.content[:] = [by_digest.get(digest) for digest in sources.digest]


FRAME_COLUMNS = ("frame", "name", "path", "line", "address", "details")


def code_of(rows: Rows) -> dict[str, Any]:
    """The tables, as arguments for ProfileData, with a frame for each of these rows."""
    code = CodeBuilder()

    @cache
    def source_of(path: str | None, digest: str | None) -> int:
        return code.sources.add(path=path, digest=digest or None) if path else NONE

    @cache
    def described(name: str, path: str | None, text: str) -> tuple[int, Mapping[str, Any]]:
        details = json.loads(text)
        details |= {key: path for key in _PATHS if details.get(key) is True}
        module = code.modules.add(
            name=details["module"],
            path=details.get("module_path"),
            package=details["package"],
            identity=details.get("identity"),
        )
        identity = {
            "name": name,
            "module": module,
            "kind": details["kind"],
            "is_unnamed": details.get("is_unnamed", False),
            "source": source_of(details.get("source"), details.get("digest")),
            "first_line": details.get("first_line", NONE),
            "python_minor": details.get("python_minor", NONE),
        }
        others = {key: details.get(key, NONE) for key in ("role", "last_line", "address")}
        return code.functions.add(tuple(identity.values()), **identity, **others), details

    found = list(map(described, rows.name, rows.path, rows.details))
    digests = [details.get("line_digest", details.get("digest")) for _, details in found]
    frames = Frames.of(
        function=[function for function, _ in found],
        source=list(map(source_of, rows.path, digests)),
        line=rows.line,
        address=rows.address,
        code_start=[details.get("code_start", NONE) for _, details in found],
        inline_depth=[details.get("inline_depth", NONE) for _, details in found],
    )
    return code.finish() | {"frames": frames}
