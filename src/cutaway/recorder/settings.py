"""What to record."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.methods import Method
from cutaway.model.registry import METHODS
from cutaway.recorder.perf_events import Event
from cutaway.spool.header import PATTERN_BYTES, SPAN_PATTERN_BYTES

MOST_PATHS, USUAL_RATE, HIGHEST_RATE = 250_000, 1000, 20_000
ENDLESS_RATE, ENDLESS_SAMPLE_BYTES = 19, 512 << 10


def parse_methods(names: str) -> tuple[Method, ...]:
    try:
        return tuple(dict.fromkeys(METHODS[name.strip().lower()] for name in names.split(",")))
    except KeyError as error:
        raise CutawayError(
            f"there is no method {error}; there are: {', '.join(METHODS)}"
        ) from error


def _usual_rate(is_endless: bool) -> int:
    return ENDLESS_RATE if is_endless else USUAL_RATE


def clock_period(rate: int | None, is_endless: bool = False) -> int:
    return round(1e9 / (rate or _usual_rate(is_endless)))


@dataclass(frozen=True)
class Settings:
    methods: tuple[Method, ...] = parse_methods("cpu")
    rate: int | None = None
    """One that is asked for is kept throughout."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    mine: tuple[str, ...] = ()
    spans: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Each is KEY=VALUE."""
    own_packages: tuple[str, ...] = ()
    """Those that the command asks to run, in case they are installed."""
    most_paths: int = MOST_PATHS
    sample_bytes: int | None = None
    events: tuple[Event, ...] = ()
    pid: int | None = None
    is_all: bool = False
    cgroup: Path | None = None
    is_paused: bool = False
    is_only_watched: bool = False
    """Nobody reads the end of an attach, so the process is spared the search for retainers."""
    duration: float | None = None
    is_endless: bool = False

    def __post_init__(self) -> None:
        if len(clashing := [method.name for method in self.methods if not method.combines]) > 1:
            raise CutawayError(
                f"{' and '.join(clashing)} would measure each other; record one at a time"
            )
        if (self.include or self.exclude) and not self.takes("include"):
            raise CutawayError("--include and --exclude go with --method calls")
        if any(
            not word.strip() for word in ",".join(self.include + self.exclude or "*").split(",")
        ):
            raise CutawayError("--include and --exclude take a name, and not an empty one")
        if self.most_paths != MOST_PATHS and not self.takes("max-paths"):
            raise CutawayError("--max-paths goes with --method calls")
        if self.first_rate != _usual_rate(self.is_endless) and not self._has_rate:
            raise CutawayError(
                "--rate goes with --method cpu or wall, and with a clock event that has no period"
            )
        if self.duration is not None and not self.duration >= 0:
            raise CutawayError("--duration takes a number of seconds")
        if self.sample_bytes is not None and not (
            isinstance(self.sample_bytes, int) and 1 <= self.sample_bytes <= 2**32
        ):
            raise CutawayError(f"--sample-bytes takes a whole number from 1 to {2**32:,}")
        if self.sample_bytes and not self.takes("sample-bytes"):
            raise CutawayError("--sample-bytes goes with --method memory")
        uses = {method.perf_events for method in self.methods}
        if self.events and not ("sampled" in uses or ("counted" in uses and len(self.events) == 1)):
            raise CutawayError(
                "--event goes with --method cpu, or one at a time with --method calls"
            )
        if bool(self.pid) + self.is_all + bool(self.cgroup) > 1:
            raise CutawayError("--pid, --all and --cgroup each say what to record; give one")
        if self.is_wide and not all("all" in method.options for method in self.methods):
            raise CutawayError("--all and --cgroup take --method cpu only; use --pid for wall")
        if self.pid and self.needs_agent and self.sampled_events:
            raise CutawayError("with --pid, --event goes with --method cpu alone, or with calls")
        if self.spans and (self.pid or self.is_wide or self.sampled_events):
            raise CutawayError(
                "--span needs the program started by `cutaway record`, without --event"
            )
        if not all(word.strip() for word in ",".join(self.spans or "*").split(",")):
            raise CutawayError("--span takes a function's name, and not an empty one")
        if len(_signed("@", self.spans)) >= SPAN_PATTERN_BYTES - 1:
            raise CutawayError(f"--span takes {SPAN_PATTERN_BYTES} characters in all; use *")
        if odd := [label for label in self.labels if not all(label.partition("=")[:2])]:
            raise CutawayError(f"--label takes KEY=VALUE, not {odd[0]!r}")
        if self.is_endless and "host=" in self.labels:
            raise CutawayError("--label host= names no host")
        if len(self.patterns) >= PATTERN_BYTES - 1:
            raise CutawayError(
                f"--include and --exclude take {PATTERN_BYTES} characters in all; use *"
            )

    @property
    def _has_rate(self) -> bool:
        if self.sampled_events:
            period = clock_period(self.rate, self.is_endless)
            return any(each.is_clock and each.period == period for each in self.sampled_events)
        return self.is_sampled

    def takes(self, option: str) -> bool:
        return any(option in method.options for method in self.methods)

    @property
    def signals_threads(self) -> bool:
        return any(method.is_sampled or method.needs_ticks for method in self.methods)

    @property
    def is_sampled(self) -> bool:
        return any(method.is_sampled for method in self.methods)

    @property
    def polls_threads(self) -> bool:
        return any(method.polls_threads for method in self.methods)

    @property
    def samples_waits(self) -> bool:
        return any(method.samples_waits for method in self.methods)

    @property
    def is_frugal(self) -> bool:
        """To follow requests costs several percent, which is too much for what is always on."""
        is_plain = set(self.methods) <= set(parse_methods("cpu,memory"))
        return self.is_endless and is_plain and not self.spans

    @property
    def is_wide(self) -> bool:
        return self.is_all or bool(self.cgroup)

    @property
    def needs_agent(self) -> bool:
        return any(method.hooks for method in self.methods)

    @property
    def sampled_events(self) -> tuple[Event, ...]:
        return self.events if any(each.perf_events == "sampled" for each in self.methods) else ()

    @property
    def period(self) -> int:
        return next(
            (event.period for event in self.sampled_events if event.is_clock),
            clock_period(self.rate, self.is_endless),
        )

    @property
    def first_rate(self) -> int:
        return self.rate or _usual_rate(self.is_endless)

    @property
    def steps_down(self) -> bool:
        return self.rate is None and not self.is_endless

    @property
    def patterns(self) -> bytes:
        """As the agent reads them."""
        return _signed("+", self.include) + _signed("-", self.exclude)

    @property
    def span_patterns(self) -> bytes:
        """Likewise, with as many of the user's packages as there is room for."""
        patterns = _signed("@", self.spans)
        for name in ",".join(self.mine or self.own_packages).split(","):
            more = _signed("=", [name.partition(".")[0]]) if name else b""
            patterns += more if len(patterns + more) < SPAN_PATTERN_BYTES - 1 else b""
        return patterns


def _signed(sign: str, options: Sequence[str]) -> bytes:
    return b"".join(
        os.fsencode(f"{sign}{pattern.strip().replace('::', '.')}\0")
        for option in options
        for pattern in option.split(",")
    )
