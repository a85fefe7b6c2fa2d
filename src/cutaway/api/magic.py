"""The %%cutaway cell magic, which `%load_ext cutaway` adds."""

import shlex
from pathlib import Path
from typing import Any, cast

from cutaway.api.recording import Recording
from cutaway.recorder.settings import Settings, parse_methods
from cutaway.views.registry import VIEWS

_RUNNER = ("IPython", "ipykernel", __name__)


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.magic_arguments import MagicArgumentParser

    parser: Any = cast(Any, MagicArgumentParser)(
        "%%cutaway", description="Record the cell, and show a view."
    )
    parser.add_argument("--method", default="cpu")
    parser.add_argument("--view", default="summary", choices=list(VIEWS))
    parser.add_argument("--function", help="for the source and caller-callee views")
    parser.add_argument("-o", "--output", type=Path, help="also write a recording")

    def cutaway(line: str, cell: str) -> object:
        """Record the cell. Takes --method, --view, --function and -o, and sets `_profile`."""
        options = parser.parse_args(shlex.split(line))
        source = shell.transform_cell(cell)
        code = compile(source, shell.compile.cache(source, shell.execution_count - 1), "exec")
        recording = Recording(
            options.output, Settings(parse_methods(options.method)), runner=_RUNNER
        )
        try:
            with recording:
                exec(code, shell.user_global_ns, shell.user_ns)
        finally:
            shell.user_ns["_profile"] = recording.profile
        if options.view == "summary":
            return recording.profile
        return recording.profile.view(options.view, function=options.function)

    shell.register_magic_function(cutaway, "cell")
