"""Every view. Their modules are named and not imported, so that the command starts at once."""

from cutaway.model.methods import RowIdentity, ViewDeclaration
from cutaway.model.registry import METHODS

_OF_FUNCTION = ("module_name", "function_kind", "source_file")

_SHARED = [
    ViewDeclaration(
        "summary",
        "cutaway.views.summary_table:summary_table",
        "The answer on one screen, with a self-check",
        on_screen={},
        refuses=("split",),
    ),
    ViewDeclaration(
        "processes", "cutaway.views.processes_and_threads:processes", "A row for each process"
    ),
    ViewDeclaration(
        "threads",
        "cutaway.views.processes_and_threads:threads",
        "A row for each thread",
        fixed={"split": None},
    ),
    ViewDeclaration(
        "tasks",
        "cutaway.views.tasks_and_labels:tasks",
        "A row for each kind of task or greenlet",
        refuses=("split",),
        identity=RowIdentity(("task_name",), key=("task_name",)),
    ),
    ViewDeclaration(
        "spans",
        "cutaway.views.spans:spans",
        "Requests, jobs and tests, by the function that handled them",
        refuses=("split",),
        identity=RowIdentity(("span_name", "span_kind"), key=("span_name", "span_kind")),
    ),
    ViewDeclaration(
        "span-list",
        "cutaway.views.spans:span_list",
        "Single spans, slowest first",
        cuts_rows=True,
        refuses=("split",),
    ),
    ViewDeclaration(
        "labels",
        "cutaway.views.tasks_and_labels:labels",
        "A row for each label",
        refuses=("split",),
        identity=RowIdentity(("label",), key=("label",)),
    ),
    ViewDeclaration(
        "modules",
        "cutaway.views.modules:modules",
        "A tree of module, function, line and instruction",
        ("depth",),
        {"limit": 30, "depth": 2},
        identity=RowIdentity(("module_name",), ("module_path",)),
    ),
    ViewDeclaration(
        "functions",
        "cutaway.views.functions:functions",
        "A row for each function",
        identity=RowIdentity(("function_name", "location"), _OF_FUNCTION),
    ),
    ViewDeclaration(
        "lines",
        "cutaway.views.lines:lines",
        "The lines that were executing",
        identity=RowIdentity(
            ("location", "function_name", "source_text"), (*_OF_FUNCTION, "line_number")
        ),
    ),
    ViewDeclaration(
        "instructions",
        "cutaway.views.lines:instructions",
        "The instructions or bytecodes that were executing",
        ("function",),
    ),
    ViewDeclaration(
        "call-tree",
        "cutaway.views.call_tree:call_tree",
        "Call paths, top down or inverted",
        ("depth", "root", "invert", "hot_path", "trim", "fold"),
        {"limit": 50},
        cuts_rows=True,
    ),
    ViewDeclaration(
        "caller-callee",
        "cutaway.views.caller_callee:caller_callee",
        "One function between its callers and its callees",
        ("function",),
        {"limit": 12},
    ),
    ViewDeclaration(
        "source",
        "cutaway.views.source:source",
        "One function's text, with each line's cost",
        ("function", "asm"),
        {},
    ),
    ViewDeclaration(
        "cpus",
        "cutaway.views.cpus:cpus",
        "How busy each logical processor was",
        on_screen={},
        refuses=("split",),
    ),
    ViewDeclaration(
        "marks",
        "cutaway.views.marks:marks",
        "Start, end and the program's own marks, with the cost after each",
        on_screen={"limit": 100},
        refuses=("split",),
    ),
]
_OF_METHODS = [
    view._replace(method=method.name) for method in METHODS.values() for view in method.views
]
VIEWS = {view.name: view for view in _SHARED + _OF_METHODS}
