"""One profiler for Python and native programs on Linux."""
