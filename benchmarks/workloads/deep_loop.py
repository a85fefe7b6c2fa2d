"""The same loop of allocations, at the depth that is given. Prints the best of several rounds.

With `subinterpreter` after the depth it runs in one, which takes Python 3.14.
"""

import sys

LOOP = """
import json, time

def timed():
    start = time.perf_counter()
    for number in range(100_000):
        pair = [str(number), number + 0.5]
    return time.perf_counter() - start

def descend(levels):
    return descend(levels - 1) if levels > 1 else min(timed() for _ in range(5))

print(json.dumps({"seconds": descend(depth)}), flush=True)
"""

depth = int(sys.argv[1])
if sys.argv[2:] == ["subinterpreter"]:
    from concurrent import interpreters  # type: ignore[attr-defined]

    interpreter = interpreters.create()
    interpreter.prepare_main(depth=depth)
    interpreter.exec(LOOP)
    interpreter.close()
else:
    exec(LOOP, {"depth": depth})
