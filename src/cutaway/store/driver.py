"""DuckDB's module, kept from leaving threads in a program that uses the API.

They would appear in its next recording, and make its `fork` warn."""

import sys

_is_first_import = "duckdb" not in sys.modules

import duckdb  # noqa: E402, TID251

__all__ = ["WITHOUT_THREADS", "duckdb"]

_IS_VERSION_1 = duckdb.__version__.startswith("1.")

WITHOUT_THREADS = {"threads": 1} if _IS_VERSION_1 else {"threads": 1, "async_threads": 0}
"""Settings for a database that works on the caller's thread alone."""

# Version 1 opens a database on import. It opens another if the program ever asks for that one.
if _IS_VERSION_1 and _is_first_import:
    duckdb.default_connection().close()
