"""The %%cutaway cell magic, which `%load_ext cutaway` adds."""

import ast
import asyncio
import inspect
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any, cast

from cutaway.api.recording import Recording
from cutaway.model.errors import CutawayError
from cutaway.recorder.settings import Settings, parse_methods
from cutaway.views.registry import VIEWS

_RUNNER = ("IPython", "ipykernel", __name__)
_CALL_OF_MAGIC = "get_ipython().run_cell_magic('cutaway', "
"""How IPython begins the one line that it makes of such a cell."""


def _parse_options(line: str) -> Any:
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
    try:
        options = parser.parse_args(shlex.split(line))
    except ValueError as error:
        raise UsageError(f"%%cutaway: {error}") from None
    if options.function and "function" not in VIEWS[options.view].options:
        raise UsageError(f"%%cutaway: --view {options.view} takes no --function")
    return options


def _compile(source: str, name: str) -> CodeType:
    code: CodeType = compile(source, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return code


class _Cell:
    def __init__(self, shell: Any, line: str, text: str) -> None:
        self._shell, self._options = shell, _parse_options(line)
        source, number = shell.transform_cell(text), max(shell.displayhook.prompt_count, 1)
        self._code = _compile(source, shell.compile.cache(source, number))
        self.result: object = None

    def run(self) -> Any:
        """Gives a coroutine if the cell awaits."""
        return eval(self._code, self._shell.user_global_ns, self._shell.user_ns)

    @contextmanager
    def recorded(self) -> Iterator[None]:
        from IPython.core.error import UsageError

        options, names, raised = self._options, self._shell.user_ns, None
        try:
            settings = Settings(parse_methods(options.method), mine=tuple(options.mine))
            with Recording(options.output, settings, runner=_RUNNER, own_frames=3) as recording:
                try:
                    yield
                except BaseException as error:
                    raised = error
                names.pop("_profile", None)  # An earlier cell's must not pass for this one's.
            self.result = profile = names["_profile"] = recording.profile
            if raised is None and options.view != "summary":
                self.result = profile.view(options.view, function=options.function)
        except Exception as error:
            if raised is not None:  # The cell's own exception matters more.
                print(f"%%cutaway: {error}", file=sys.stderr)
            elif isinstance(error, CutawayError | OSError):
                raise UsageError(f"%%cutaway: {error}") from None
            else:
                raise
        if raised is not None:
            raise raised


def load_ipython_extension(shell: Any) -> None:
    def cutaway(line: str, cell: str) -> object:
        """Record the cell, and set `_profile`. Takes --method, --view, --function, --mine, -o."""
        own = _Cell(shell, line, cell)
        with own.recorded():
            if coroutine := own.run():
                coroutine.close()
                raise SyntaxError("a cell that awaits must begin with %%cutaway itself")
        return own.result

    async def awaiting(_: str, line: str, cell: str) -> object:
        own = _Cell(shell, line, cell)
        with own.recorded():
            with suppress(RuntimeError):  # The loop may be trio's.
                asyncio.get_running_loop()
                await asyncio.sleep(0)  # The agent knows a task from its next step.
            await own.run()
        return own.result

    def await_if_need_be(lines: list[str]) -> list[str]:
        """A magic is a plain function, so a cell that awaits must not go through it."""
        if len(lines) == 1 and lines[0].startswith(_CALL_OF_MAGIC):
            with suppress(SyntaxError, ValueError):
                arguments = lines[0].removeprefix("get_ipython().run_cell_magic")
                code = _compile(shell.transform_cell(ast.literal_eval(arguments)[-1]), "<cell>")
                if code.co_flags & inspect.CO_COROUTINE:
                    return [f"await get_ipython().find_cell_magic('cutaway').awaiting{arguments}"]
        return lines

    vars(cutaway)["awaiting"] = awaiting
    shell.register_magic_function(cutaway, "cell")
    shell.input_transformers_post.append(await_if_need_be)
