"""A pandas job, timed after its imports."""

import contextlib
import io
import json
import runpy
import time
from pathlib import Path

job = runpy.run_path(str(Path(__file__).parents[2] / "examples/orders.py"))
start = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    job["main"]()
print(json.dumps({"seconds": time.perf_counter() - start}))
