"""Times an uncontended threading.Lock."""

import json
import threading
import timeit

times = timeit.repeat(
    "with lock: pass", number=10_000, repeat=300, globals={"lock": threading.Lock()}
)
print(json.dumps({"nanoseconds": min(times) * 1e5}))
