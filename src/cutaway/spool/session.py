"""What the recorder knows of a recording that is still a spool."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from cutaway.model.files import SESSION_MARK
from cutaway.model.run import Run

SPOOL_FOLDER_PREFIX, SPOOL_PREFIX = "cutaway-", "cutaway-spool-"


@dataclass
class Session:
    """A recording that is still a spool. It stands in the output file until that is written."""

    spool_path: str
    run: Run
    directory: str
    monotonic_start: int
    verdict: int | None
    """None if no program was launched."""
    sources_at_start: dict[str, str] = field(default_factory=dict)
    """Digests of the scripts on the command line, which may be edited while they run."""
    events: dict[str, int] = field(default_factory=dict)
    """The periods of those that were asked for."""
    mine: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    is_wide: bool = False
    is_paused: bool = False
    python_names: dict[str, str] | None = None
    """Of threads, by tid; set for a recording that began inside the program."""
    running_since: float | None = None
    """When the program that was attached to began, in seconds since 1970."""
    cpu_times: dict[str, list[int]] = field(default_factory=dict)
    """Each processor's busy and idle time over the run."""
    lacks_system_time: bool = False
    """The sampler outside was not allowed to see the kernel."""
    saw_only_waits: bool = False
    """It attached for cpu and found nothing to sample, so its method became wall."""
    clocks_at_stop: dict[str, dict[str, int]] = field(default_factory=dict)
    """Of the threads that ran on after --duration, by pid and tid."""
    is_in_use: bool = False
    """Set by a reader that finds the recorder or the program still holding the spool."""

    def to_bytes(self) -> bytes:
        return SESSION_MARK + json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields = json.loads(content.removeprefix(SESSION_MARK))
        return cls(**{**fields, "run": Run(**fields["run"])})
