"""The summary's tables that every method can have."""

from dataclasses import replace

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.model.methods import Method
from cutaway.query.inlining import without_inlined_helpers
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.section import SectionKind
from cutaway.views.call_tree import call_tree
from cutaway.views.functions import functions
from cutaway.views.modules import module_level
from cutaway.views.users_lines import users_lines


def _hot_path(selection: Selection) -> Cells:
    selection = without_inlined_helpers(selection)
    path = call_tree(replace(selection, query=replace(selection.query, hot_path=True))).cells
    return take(path, np.argsort(path["level"]))


def _functions(selection: Selection) -> Cells:
    cells = functions(without_inlined_helpers(selection)).cells
    return cells | {"name": cells["function_name"]}


def _modules(selection: Selection) -> Cells:
    return module_level(selection).cells


_LINES = SectionKind(
    "lines",
    "Your lines, with the library calls they make",
    users_lines,
    "inclusive",
    ("location", "source_text", "heaviest_callee"),
)
_SHARED = [
    _LINES,
    SectionKind("hot-path", "Hot path", _hot_path, "inclusive", ("name", "location"), is_path=True),
    SectionKind(
        "functions",
        "Functions, by their own cost",
        _functions,
        text_columns=("name", "location"),
        usual_rows=8,
        has_details=True,
    ),
    SectionKind("modules", "Modules, by their own cost", _modules, usual_rows=5),
]


def section_kinds(method: Method) -> dict[str, SectionKind]:
    kinds = {kind.name: kind for kind in (*_SHARED, *analysis_of(method).own_sections)}
    if any(measure.is_state for measure in method.measures):
        # What a line waited for says as much as how long.
        kinds[_LINES.name] = _LINES._replace(has_details=True)
    return kinds
