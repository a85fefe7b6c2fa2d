"""The names of the kernel's events, where several mean the same."""

CLOCK_EVENTS = ("task-clock", "cpu-clock")
CPI_EVENTS = ("cycles", "instructions")
EVENT_ALIASES = {"cpu-cycles": "cycles", "faults": "page-faults", "cs": "context-switches"}
