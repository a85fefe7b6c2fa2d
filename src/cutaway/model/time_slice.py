"""One stretch of a recording that has no end."""

from dataclasses import dataclass

from cutaway.model.columnar import Array
from cutaway.model.profile import ProfileData


@dataclass(frozen=True)
class TimeSlice:
    profile: ProfileData
    """It has this stretch's events, and every amount in `run`, `threads` and `tasks` is this
    stretch's share. Its moments count from the recorder's start, so a process, thread or span has
    the same `begin_time` in each slice. Its spans are those that ended in it, or are still open."""
    begin: int
    end: int
    """On the profile's clock. A slice begins where the last one ended."""
    began_at: int
    """`begin` in nanoseconds since 1970. It grows from slice to slice, even if the clock is set
    back."""

    def since_1970(self, moments: Array) -> Array:
        result: Array = moments + (self.began_at - self.begin)
        return result

    @property
    def ended_at(self) -> int:
        return self.began_at + self.end - self.begin
