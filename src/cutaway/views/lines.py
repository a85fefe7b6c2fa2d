"""The lines and instructions views: where the program was executing."""

import numpy as np

from cutaway.model.columnar import Array
from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, line_cells, take
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns
from cutaway.tables.source_text import SourceText
from cutaway.views.instruction_listing import disassemble


def line_keys(selection: Selection) -> list[Array]:
    frames = selection.profile.frames
    return [selection.function, frames.source[selection.frame], frames.line[selection.frame]]


def instruction_keys(selection: Selection) -> list[Array]:
    return [*line_keys(selection), selection.profile.frames.address[selection.frame]]


def line_rows(selection: Selection) -> tuple[Array, Cells]:
    node, cells = call_graph(selection).sum_leaves(*line_keys(selection))
    return node, cells | line_cells(selection.profile, selection.frame[node])


def instruction_rows(selection: Selection) -> tuple[Array, Cells]:
    node, cells = call_graph(selection).sum_leaves(*instruction_keys(selection))
    profile, frame = selection.profile, selection.frame[node]
    address = {"instruction_address": profile.frames.address[frame]}
    return node, cells | line_cells(profile, frame) | address


def lines(selection: Selection) -> Draft:
    node, cells = line_rows(selection)
    cells["source_text"] = SourceText(selection.profile).of_frames(selection.frame[node])
    return _draft(selection, cells, ["location", "function_name", "source_text"])


def instructions(selection: Selection) -> Draft:
    node, cells = instruction_rows(selection)
    if selection.query.function:
        function = find_function(selection, selection.query.function)
        cells = take(cells, selection.function[node] == function)
        listing = disassemble(selection, function)
        row = np.searchsorted(
            [each.address for each in listing], cells["instruction_address"], "right"
        )
        cells["source_text"] = np.array([None, *(each.text for each in listing)], object)[row]
    return _draft(
        selection, cells, ["instruction_address", "location", "function_name", "source_text"]
    )


def _draft(selection: Selection, cells: Cells, on_screen: list[str]) -> Draft:
    on_screen = measure_columns(selection, "exclusive") + split_columns(selection) + on_screen
    return Draft(cells, on_screen, ranking(selection, "exclusive"))
