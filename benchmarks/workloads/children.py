"""So many Python children that do nothing."""

import json
import subprocess
import sys
import time

start = time.perf_counter()
for _ in range(int(sys.argv[1])):
    subprocess.run([sys.executable, "-c", "pass"], check=True)
print(json.dumps({"seconds": time.perf_counter() - start}))
