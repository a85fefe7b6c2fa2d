"""The wall method: every thread's time, running or not."""
