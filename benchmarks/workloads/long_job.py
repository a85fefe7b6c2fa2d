"""Real libraries at work, for so many seconds of CPU time. Prints when it has done."""

import sys
import time

import numpy as np
import pandas as pd
from docutils.core import publish_string

SECTION = "Part {}\n=========\n\nSome *text* with ``code``.\n\n- one\n- two\n\n"

random = np.random.default_rng(1)
while time.process_time() < float(sys.argv[1]):
    publish_string("".join(SECTION.format(number) for number in range(50)), writer="html")
    table = pd.DataFrame({"key": random.integers(0, 500, 50_000), "value": random.random(50_000)})
    table.groupby("key").value.agg(["mean", "std"]).merge(table, on="key").head(5000).to_csv()
print(time.monotonic())
