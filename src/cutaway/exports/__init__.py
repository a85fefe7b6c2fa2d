"""Writing other tools' formats: a module for each, whose `write` takes a Selection and a file."""

WRITERS = ("folded", "pprof", "speedscope", "firefox", "callgrind", "pstats", "parquet")
