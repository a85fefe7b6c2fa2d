"""Every view. Their modules are named and not imported, so that the command starts at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class View(NamedTuple):
    builder: str
    """module:function, which takes a Selection and returns a Draft."""
    meaning: str
    options: tuple[str, ...] = ()
    """Those that only some views take."""
    on_screen: Mapping[str, Any] = {"limit": 25}
    """Defaults for a table on a screen."""
    fixed: Mapping[str, Any] = {}
    """A view with a fixed `method` exists only for recordings of it."""
    refuses: tuple[str, ...] = ()
    """Options that most views take, and that mean nothing to this one."""


_CONTENTION, _MEMORY = {"method": "contention"}, {"method": "memory"}


VIEWS = {
    "summary": View(
        "cutaway.views.summary:summary",
        "The answer on one screen, with a self-check",
        on_screen={},
        refuses=("split",),
    ),
    "processes": View("cutaway.views.processes_and_threads:processes", "A row for each process"),
    "threads": View(
        "cutaway.views.processes_and_threads:threads",
        "A row for each thread",
        fixed={"split": None},
    ),
    "modules": View(
        "cutaway.views.modules:modules",
        "A tree of module, function, line and instruction",
        ("depth",),
        {"limit": 30, "depth": 2},
    ),
    "functions": View("cutaway.views.functions:functions", "A row for each function"),
    "lines": View("cutaway.views.lines:lines", "The lines that were executing"),
    "instructions": View(
        "cutaway.views.lines:instructions",
        "The instructions or bytecodes that were executing",
        ("function",),
    ),
    "call-tree": View(
        "cutaway.views.call_tree:call_tree",
        "Call paths, top down or inverted",
        ("depth", "root", "invert", "hot_path", "trim", "fold"),
        {"limit": 50},
    ),
    "caller-callee": View(
        "cutaway.views.caller_callee:caller_callee",
        "One function between its callers and its callees",
        ("function",),
        {"limit": 12},
    ),
    "source": View(
        "cutaway.views.source:source",
        "One function's text, with each line's cost",
        ("function", "asm"),
        {},
    ),
    "cpus": View(
        "cutaway.views.cpus:cpus",
        "How busy each logical processor was",
        on_screen={},
        refuses=("split",),
    ),
    "marks": View(
        "cutaway.views.marks:marks",
        "Start, end and the program's own marks, with the cost after each",
        on_screen={"limit": 100},
        refuses=("split",),
    ),
    "resources": View(
        "cutaway.methods.contention.views:resources", "A row for each lock", fixed=_CONTENTION
    ),
    "holders": View(
        "cutaway.methods.contention.views:holders",
        "Who made others wait, and where",
        fixed=_CONTENTION,
        refuses=("top_threads",),
    ),
    "waits": View(
        "cutaway.methods.contention.views:waits", "Single waits, in time order", fixed=_CONTENTION
    ),
    "types": View(
        "cutaway.methods.memory.views:types",
        "A row for each type of object, or allocator",
        fixed=_MEMORY,
    ),
    "lifetime": View(
        "cutaway.methods.memory.views:lifetime",
        "What each allocating line kept, and how long the rest lived",
        fixed=_MEMORY,
    ),
    "footprint": View(
        "cutaway.methods.memory.views:footprint",
        "Live and resident bytes over time",
        on_screen={},
        fixed=_MEMORY,
        refuses=("split", "top_threads"),
    ),
}
