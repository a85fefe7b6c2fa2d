"""What every thread and task of a running process is doing now."""
