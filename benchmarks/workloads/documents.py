"""A real program of many small calls: docutils turning a long document into HTML."""

import json
import time

from docutils.core import publish_string

SECTION = "Part {}\n=========\n\nSome *text* with ``code``.\n\n- one\n- two\n\nTerm\n  Meaning.\n\n"

start = time.perf_counter()
publish_string("".join(SECTION.format(number) for number in range(500)), writer="html")
print(json.dumps({"seconds": time.perf_counter() - start}))
