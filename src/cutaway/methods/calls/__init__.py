"""The calls method: every call, counted and timed."""
