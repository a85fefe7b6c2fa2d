import os
import platform
import sys
import tempfile
from importlib import import_module

TOPICS = ["commands", "reading", "sampling", "accuracy", "attach", "stacks", "dump", "contention"]
TOPICS += ["lock-kinds", "calls", "native-calls", "memory", "services", "finishing", "reports"]
TOPICS += ["large", "gate", "viewer", "always-on", "fleet"]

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
