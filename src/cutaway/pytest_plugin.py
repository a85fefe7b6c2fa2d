"""`pytest --cutaway`. Without that option it does nothing, and imports nothing more."""

import warnings
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cutaway.api.profile import Profile

_MOST_TESTS = 5
_RUNNER = ("_pytest", "pluggy", "xdist", "execnet", __name__)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cutaway", "profiling with Cutaway")
    group.addoption("--cutaway", action="store_true", help="record the tests, with a mark for each")
    group.addoption("--cutaway-method", metavar="LIST", help="cpu, calls, contention or memory")
    group.addoption("--cutaway-output", type=Path, metavar="FILE", help="by default, a new name")


def pytest_configure(config: pytest.Config) -> None:
    if any(map(config.getoption, ("cutaway", "cutaway_method", "cutaway_output"))):
        config.pluginmanager.register(_Recorder(config))


class _Recorder:
    def __init__(self, config: pytest.Config) -> None:
        from cutaway.api.recording import Recording
        from cutaway.model.errors import CutawayError
        from cutaway.model.files import writable_recording
        from cutaway.recorder.default_name import new_name
        from cutaway.recorder.settings import Settings, parse_methods

        chosen = config.getoption("cutaway_output")
        path = chosen or new_name(["pytest"])
        if worker := getattr(config, "workerinput", {}).get("workerid"):
            path = path.with_stem(f"{path.stem}-{worker}")
        plugins = (
            getattr(each, "__name__", "") for each, _ in config.pluginmanager.list_plugin_distinfo()
        )
        runner = (*_RUNNER, *(name for name in plugins if name.startswith("pytest_")))
        try:
            settings = Settings(
                parse_methods(config.getoption("cutaway_method") or "cpu"), is_paused=True
            )
            self._recording: Recording = Recording(
                writable_recording(path), settings, runner=runner, may_replace=bool(chosen)
            )
        except CutawayError as error:
            raise pytest.UsageError(f"--cutaway: {error}") from error
        self._has_begun = False
        self._tests: set[str] = set()
        self._report: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        import cutaway

        if not self._has_begun and not self._report:
            try:
                self._recording.__enter__()
                self._has_begun = True
            except (cutaway.CutawayError, OSError) as error:
                self._report = [f"Nothing was recorded: {error}"]
        self._tests.add(item.nodeid)
        cutaway.mark(item.nodeid)
        cutaway.resume()
        try:
            return (yield)
        finally:
            cutaway.pause()

    def pytest_sessionfinish(self) -> None:
        # The suite's filters are for its own code: a new warning in NumPy must not fail it.
        with warnings.catch_warnings(action="ignore"):
            self._finish()

    def _finish(self) -> None:
        import cutaway

        if not self._has_begun:
            return
        try:
            self._recording.__exit__()
            profile = self._recording.profile
            self._report = [
                repr(profile),
                "",
                *_costliest_tests(profile, self._tests),
                f"Recorded in {self._recording.path}",
            ]
        except (cutaway.CutawayError, OSError) as error:  # The tests' status matters more.
            self._report = [f"Nothing was recorded: {error}"]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if terminalreporter.config.pluginmanager.has_plugin("dsession"):
            self._report = ["Each worker wrote a .cutaway file; name them all to `cutaway report`."]
        if self._report:
            terminalreporter.section("cutaway")
            terminalreporter.write_line("\n".join(self._report))


def _costliest_tests(profile: "Profile", tests: set[str]) -> list[str]:
    from cutaway.model.units import format_value
    from cutaway.tables.columns import column_named

    marks = profile.view("marks")
    cost = next(name for name in marks.columns if name.startswith("inclusive_"))
    unit = column_named(cost).unit
    rows = [row for row in marks.rows if row["name"] in tests and row[cost]]
    lines = [
        f"  {row[f'{cost}_pct']:5.1f}%  {format_value(row[cost], unit):>7}  {row['name']}"
        for row in sorted(rows, key=lambda row: -row[cost])[:_MOST_TESTS]
    ]
    return ["Costliest tests", *lines] if lines else []
