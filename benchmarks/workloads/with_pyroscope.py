"""pyroscope-io's defaults around a script: `now` or `after-fork`, ADDRESS, SCRIPT, ARGUMENT..."""

import os
import runpy
import sys
from functools import partial

import pyroscope

_, when, address, *sys.argv = sys.argv
start = partial(pyroscope.configure, application_name="benchmark", server_address=address)
if when == "now":
    start()
else:
    os.register_at_fork(after_in_child=start)
runpy.run_path(sys.argv[0], run_name="__main__")
