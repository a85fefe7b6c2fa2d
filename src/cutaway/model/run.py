"""What is known of a recorded run as a whole."""

from dataclasses import dataclass, field, replace

from cutaway.model.masking import masked

FIRST_ARCHITECTURE = "x86_64"
"""That of recordings and slices from before they named theirs."""


@dataclass
class Run:
    command: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=lambda: ["cpu"])
    host: str | None = None
    architectures: list[str] = field(default_factory=list)
    """The kinds of processor that it ran on, as `uname` has them. None is known of an import."""
    started_at: float | None = None
    """Seconds since 1970."""
    period: int | None = None
    """Nanoseconds a sample, if samples were taken by a clock."""
    longest_period: int | None = None
    """Set if a thread's rate stepped down. Each of its samples then counts as several."""
    sample_bytes: int | None = None
    """Set if allocations were sampled."""
    thinned_bytes: int | None = None
    """Set if a busy slice kept only one light stack in so many bytes allocated."""
    wall_time: int | None = None
    paused_time: int = 0
    """Of the first process."""
    kernel_cpu_time: int | None = None
    estimated_cpu_time: int = 0
    """Of the samples' time, what was added to the periods that were observed."""
    unfollowed_cpu_time: int | None = None
    """Of the kernel's figure, what lay outside the threads that were followed."""
    fixed_work_time: float | None = None
    """Nanoseconds that the processors took for a fixed piece of work, on average."""
    has_stacks: bool = True
    """If not, stacks are single frames, and the pairs table has the rest."""
    times_are_ticks: bool = False
    is_wide: bool = False
    """Of a whole machine or cgroup."""
    slice_time: int | None = None
    """Set if the events are sums over slices of time: how long those usually are."""
    short_processes: int = 0
    short_threads: int = 0
    """In a store, so many have no rows of their own, but share those without an id."""
    exit_status: int | None = None
    """Negative for a signal."""
    lost_records: int = 0
    unfollowed_processes: int = 0
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.command = masked(self.command)

    def without_cpu_time(self, left_out: int, sampled: int) -> "Run":
        """Once so much is taken from the `sampled` time, or from the clocks if there is none."""
        kernel, estimated = self.kernel_cpu_time, self.estimated_cpu_time
        if kernel:
            # Samples come in whole periods, so those of a short run may exceed the kernel's
            # figure. Each is then worth that much less.
            kernel -= round(kernel * min(left_out / max(kernel, sampled), 1))
        if sampled:
            estimated -= round(estimated * left_out / sampled)
        return replace(self, kernel_cpu_time=kernel, estimated_cpu_time=estimated)

    @property
    def resolution(self) -> int:
        """The most time from one of a thread's samples to its next, or 0 without a clock."""
        return self.longest_period or self.period or 0

    @property
    def is_imported(self) -> bool:
        """Whether any of it is from another tool's file. Those never give a wall time."""
        return self.wall_time is None
