"""What a command line asks Python to run: the program that the user means to profile."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from cutaway.symbols.runtimes import is_standard_module

# Runners are started in order to run someone else's code, and go by script and by module name.
# A host loads that code itself. A launcher starts it as another process.
_HOSTS = (
    "pytest py.test nose2 behave coverage locust "
    "gunicorn uvicorn hypercorn daphne granian waitress waitress-serve twistd "
    "flask fastapi django django-admin sanic litestar quart aiohttp streamlit gradio panel "
    "celery rq dramatiq huey huey_consumer arq taskiq airflow luigi prefect dagster scrapy "
    "ipython ipython3 IPython ipykernel ipykernel_launcher marimo mpi4py ray dask debugpy"
)
_LAUNCHERS = (
    "poetry pipenv pdm hatch pipx conda uv tox nox pyperf jupyter papermill supervisord "
    "torch torchrun accelerate deepspeed ddtrace-run opentelemetry-instrument"
)
_RUNNERS = frozenset(f"{_HOSTS} {_LAUNCHERS}".split())
_PYTHON = re.compile(r"[Pp]ython[\d.]*t?d?")
_WITH_PROGRAM = re.compile(r"-[a-zA-Z]*?(?P<kind>[cmWX])(?P<value>.*)", re.DOTALL)
_APPLICATION = re.compile(r"(?P<module>[^\W\d][\w.]*)(?P<attribute>:[^\W\d][\w.]*(\(.*\))?)?")
_BEFORE_APPLICATION = ("-A", "--app", "--pyargs", "-m", "--module", "--call", "--factory")
_BEFORE_PLUGIN = ("-k", "--worker-class", "-P", "--pool", "--loop", "--http", "--ws")


@dataclass
class Targets:
    modules: set[str] = field(default_factory=set)
    scripts: set[str] = field(default_factory=set)
    """Paths, as they were given."""
    is_typed: bool = False
    """Whether the program is the text after -c, which Python calls `<string>`."""

    def __bool__(self) -> bool:
        return bool(self.modules or self.scripts)


def targets_of(commands: Sequence[Sequence[str]], parents: Sequence[int]) -> Targets:
    """`parents` has the index of each command's parent, which comes before it, or else -1.

    A tool that the user's program starts, such as pip, is not what the user ran."""
    targets = Targets()
    is_inside_program: list[bool] = []
    for command, parent in zip(commands, parents, strict=True):
        is_inside = parent >= 0 and is_inside_program[parent]
        is_inside_program.append(is_inside or _add_target(command, targets))
    return targets


def packages_named_in(command: Sequence[str]) -> tuple[str, ...]:
    """Before it runs: a guess at the top packages of the user's program."""
    if command and not _PYTHON.fullmatch(os.path.basename(command[0])):
        command = ["python", f"bin/{os.path.basename(command[0])}", *command[1:]]
    targets = targets_of([command], [-1])
    scripts = [os.path.basename(each) for each in targets.scripts if not each.endswith(".py")]
    return tuple(sorted({name.partition(".")[0] for name in (*targets.modules, *scripts)}))


def _add_target(command: Sequence[str], targets: Targets) -> bool:
    """Returns whether it runs a Python program, as opposed to a launcher or no Python at all."""
    if not command or not _PYTHON.fullmatch(os.path.basename(command[0])):
        return False
    words = iter(command[1:])
    kind, program = _program(words)
    if runner := _runner(kind, program):
        targets.modules.update(_applications(list(words)))
        return runner not in _LAUNCHERS.split()
    if kind == "m":
        targets.modules.add(program)
    elif kind == "script":
        targets.scripts.add(program)
    elif kind == "c":
        targets.is_typed = True
    return True


def _program(words: Iterator[str]) -> tuple[str, str]:
    """Reads Python's own options, up to its -c, its -m or its script."""
    for word in words:
        if not word.startswith("-"):
            return "script", word
        if word == "--check-hash-based-pycs":
            next(words, "")
        elif option := _WITH_PROGRAM.fullmatch(word):
            value = option["value"] or next(words, "")
            if option["kind"] in "cm":
                return option["kind"], value
    return "", ""


def _runner(kind: str, program: str) -> str | None:
    folder, name = os.path.split(program)
    if kind == "m":
        name = program.partition(".")[0]
        return name if name in _RUNNERS or is_standard_module(name) else None
    name = "jupyter" if name.startswith("jupyter-") else name
    is_script = kind == "script" and os.path.basename(folder) == "bin"
    return name if is_script and name in _RUNNERS else None


def _applications(arguments: list[str]) -> Iterator[str]:
    """The modules that a runner is told to load, as in `shop.wsgi:app` and `-A shop`."""
    words = [
        part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    for before, word in pairwise(["", *words]):
        found = _APPLICATION.fullmatch(word)
        if not found or word.partition(".")[0] in _RUNNERS or before in _BEFORE_PLUGIN:
            continue
        if found["attribute"] or before in _BEFORE_APPLICATION or not before.startswith("-"):
            yield found["module"]
