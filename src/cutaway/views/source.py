"""The source view: one function's lines, and on request its instructions."""

from collections.abc import Iterator

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, sum_by
from cutaway.model.profile import Kind, ProfileData
from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection
from cutaway.symbols import disassembly
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, constant, function_cells, measured, stacked
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import measure_columns, split_columns
from cutaway.tables.source_text import SourceText
from cutaway.views.instruction_listing import disassemble
from cutaway.views.lines import instruction_keys, line_keys

_MOST_MODULES_SEARCHED, _MOST_MODULES_SHOWN = 16, 3
_LONGEST_ENDING = 40


def source(selection: Selection) -> Draft:
    profile = selection.profile
    function = find_function(selection, selection.query.function)
    parts, members = [], []

    def add(part: Cells, keys: list[Array]) -> None:
        members.append(Members(part.pop("node"), tuple(keys)))
        parts.append(part)

    by_line, by_instruction = line_keys(selection), instruction_keys(selection)
    for group in np.unique(selection.group[selection.function == function]).tolist() or [0]:
        nodes = np.flatnonzero((selection.function == function) & (selection.group == group))
        add(_line_rows(selection, function, nodes), by_line)
        if selection.query.asm:
            add(_instruction_rows(selection, function, nodes), by_instruction)
    cells = stacked(parts)
    described = function_cells(profile, np.array([function]))
    cells = {
        name: np.repeat(value, len(cells["kind"])) for name, value in described.items()
    } | cells
    del cells["location"]
    on_screen = [
        *measure_columns(selection, "inclusive", "exclusive"),
        *split_columns(selection),
        "line_number",
    ]
    if selection.query.asm:
        on_screen.append("instruction_address")
    on_screen += ["source_text", "native_modules"]
    return Draft(
        cells,
        on_screen,
        None,
        facts={"function": described["function_name"][0], "location": described["location"][0]},
        members=members,
    )


def _costs(selection: Selection, nodes: Array, row: Array, count: int) -> tuple[Cells, Array]:
    """Also returns which nodes count as inclusive: recursion passes a line more than once."""
    counts = selection.tree.outermost(row, nodes)
    inclusive = sum_by(row[counts], selection.below[nodes[counts]], count)
    node = np.full(count, NONE)
    node[row] = nodes
    cells = measured(selection, inclusive, sum_by(row, selection.own[nodes], count))
    return call_graph(selection).without_guesses(cells) | {"node": node}, counts


def _line_rows(selection: Selection, function: int, nodes: Array) -> Cells:
    profile, text = selection.profile, SourceText(selection.profile)
    home, frame = int(profile.functions.source[function]), selection.frame[nodes]
    listed = np.array(_extent(profile, function, text.lines(home)), np.int64)
    if not text.lines(home):
        selection.warnings.append(_why_no_text(profile, function))
    sources = np.concatenate([profile.frames.source[frame], np.full(len(listed), home)])
    lines = np.concatenate([profile.frames.line[frame], listed])
    first, row = distinct((sources != home) | (lines == NONE), sources, lines)
    row, sources, lines = row[: len(nodes)], sources[first], lines[first]
    cells, counts = _costs(selection, nodes, row, len(first))
    paths = lookup(profile.sources.path, sources)
    return cells | {
        "kind": constant("line", len(first)),
        "line_number": lines,
        "source_file": paths,
        "source_file_name": np.array([path and path.rpartition("/")[2] for path in paths], object),
        "source_text": np.array(list(map(text.line, sources.tolist(), lines.tolist())), object),
        "native_modules": native_modules(selection, nodes[counts], row[counts], len(first)),
    }


def _why_no_text(profile: ProfileData, function: int) -> str:
    source = profile.functions.source[function]
    if source == NONE:
        return "No source is known for this function; native code needs to be built with -g."
    path = profile.sources.path[source]
    if profile.run.is_imported:
        return f"Another tool's profile does not say which text of {path} ran, so none is shown."
    if profile.sources.digest[source]:
        return f"The {path} that ran is not on this machine; record with --embed-sources."
    return f"{path} was missing, or newer than the code that ran, so its text is not shown."


def _extent(profile: ProfileData, function: int, text: list[str]) -> range:
    functions, frames = profile.functions, profile.frames
    at_home = (frames.function == function) & (frames.source == functions.source[function])
    known = [*frames.line[at_home], functions.first_line[function], functions.last_line[function]]
    known = [int(line) for line in known if 0 < line <= len(text)]
    if not known:
        return range(0)
    first, last = min(known), max(known)
    if functions.kind[function] == Kind.NATIVE:  # Debug information does not say where it ends.
        if first > 1 and text[first - 1].strip() == "{":
            first -= 1
        indent = len(text[first - 1]) - len(text[first - 1].lstrip())
        following = enumerate(text[last - 1 : last + _LONGEST_ENDING], last)
        if first < last or not text[last - 1].rstrip().endswith("}"):
            last = next((number for number, line in following if "}" in line[: indent + 1]), last)
    return range(first, last + 1)


def native_modules(selection: Selection, nodes: Array, row: Array, count: int) -> Array:
    """For each row, the binaries in which its nodes' callees were executing, with their shares."""
    profile = selection.profile
    is_native = (profile.functions.kind == Kind.NATIVE)[selection.function]
    module = profile.functions.module[selection.function]
    is_called = selection.tree.along_paths(np.logical_or, np.isin(selection.tree.parent, nodes))
    cost = np.where(is_native & is_called, selection.own[:, 0], 0)
    totals = sum_by(module, cost, len(profile.modules))
    heaviest = np.argsort(-totals)[: min(_MOST_MODULES_SEARCHED, np.count_nonzero(totals))]
    shares = np.zeros((count, len(heaviest)))
    for column, each in enumerate(heaviest):
        inside = np.where(module == each, cost, 0)
        shares[:, column] = sum_by(
            row, (selection.tree.subtree_sums(inside) - inside)[nodes], count
        )
    shares *= 100 / max(selection.totals[0], 1)

    def described(row_shares: Array) -> Iterator[str]:
        for column in np.argsort(-row_shares)[:_MOST_MODULES_SHOWN]:
            if row_shares[column] > row_shares.max() / 20:
                yield f"{profile.modules.name[heaviest[column]]} {row_shares[column]:.1f}%"

    return np.array([", ".join(described(each)) or None for each in shares], object)


def _instruction_rows(selection: Selection, function: int, nodes: Array) -> Cells:
    frames = selection.profile.frames
    listing = disassemble(selection, function)
    nodes = nodes[frames.address[selection.frame[nodes]] != NONE]
    frame = selection.frame[nodes]
    if not listing:
        places = dict(zip(frames.address[frame].tolist(), frames.line[frame].tolist(), strict=True))
        listing = [disassembly.Instruction(*place, "") for place in sorted(places.items())]
    addresses = np.array([instruction.address for instruction in listing], np.int64)
    # A caller's address lies inside its call instruction.
    row = np.maximum(np.searchsorted(addresses, frames.address[frame], "right") - 1, 0)
    return _costs(selection, nodes, row, len(listing))[0] | {
        "kind": constant("instruction", len(listing)),
        "instruction_address": addresses,
        "line_number": np.array([instruction.line for instruction in listing], np.int64),
        "source_text": np.array([instruction.text for instruction in listing], object),
    }
