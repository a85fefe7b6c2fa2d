import os
import platform
import sys
import tempfile
from importlib import import_module

TOPICS = ["sampling", "accuracy", "attach", "dump", "contention", "calls", "native-calls"]
TOPICS += ["stacks", "memory", "services"]
TOPICS += ["lock-kinds"]
TOPICS += ["latency", "finishing", "reports", "large", "gate", "viewer", "fleet", "always-on"]

topics = sys.argv[1:] or TOPICS
if not set(topics) <= set(TOPICS):
    sys.exit(f"The topics are: {', '.join(TOPICS)}")
modules = [import_module(f"benchmarks.{topic.replace('-', '_')}") for topic in topics]
print(f"CPython {platform.python_version()}, Linux {platform.release()}, {os.cpu_count()} cores")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for module in modules:
        print(f"\n### {module.__doc__}")
        module.run()
