"""The %%cutaway cell magic, which `%load_ext cutaway` adds."""

import shlex
import sys
from pathlib import Path
from typing import Any, cast

from cutaway.api.recording import Recording
from cutaway.model.errors import CutawayError
from cutaway.recorder.settings import Settings, parse_methods
from cutaway.views.registry import VIEWS

_RUNNER = ("IPython", "ipykernel", __name__)


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic_arguments import MagicArgumentParser

    parser: Any = cast(Any, MagicArgumentParser)(
        "%%cutaway", description="Record the cell, and show a view."
    )
    parser.add_argument("--method", default="cpu")
    parser.add_argument("--view", default="summary", choices=list(VIEWS))
    parser.add_argument("--function", help="for the source and caller-callee views")
    parser.add_argument("--mine", action="append", default=[], help="your code, by name")
    parser.add_argument("-o", "--output", type=Path, help="also write a recording")

    def cutaway(line: str, cell: str) -> object:
        """Record the cell, and set `_profile`. Takes --method, --view, --function, --mine, -o."""
        try:
            options = parser.parse_args(shlex.split(line))
        except ValueError as error:
            raise UsageError(f"%%cutaway: {error}") from None
        if options.function and "function" not in VIEWS[options.view].options:
            raise UsageError(f"%%cutaway: --view {options.view} takes no --function")
        source = shell.transform_cell(cell)
        number = max(shell.displayhook.prompt_count, 1)
        code = compile(source, shell.compile.cache(source, number), "exec")
        raised = None
        try:
            recording = Recording(
                options.output,
                Settings(parse_methods(options.method), mine=tuple(options.mine)),
                runner=_RUNNER,
            )
            with recording:
                try:
                    exec(code, shell.user_global_ns, shell.user_ns)
                except BaseException as error:
                    raised = error
                shell.user_ns.pop(
                    "_profile", None
                )  # An earlier cell's must not pass for this one's.
            profile = shell.user_ns["_profile"] = recording.profile
            if raised is None:
                if options.view == "summary":
                    return profile
                return profile.view(options.view, function=options.function)
        except Exception as error:
            if raised is not None:  # The cell's own exception matters more.
                print(f"%%cutaway: {error}", file=sys.stderr)
            elif isinstance(error, CutawayError | OSError):
                raise UsageError(f"%%cutaway: {error}") from None
            else:
                raise
        raise raised

    shell.register_magic_function(cutaway, "cell")
