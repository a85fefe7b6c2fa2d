import os
import sys
import tempfile
from importlib import import_module

TOPICS = ["always-on", "attaches", "corpus", "cpython", "loops", "server", "service"]

topic, *arguments = sys.argv[1:] or [""]
if topic not in ("", *TOPICS):
    sys.exit(f"The topics are: {', '.join(TOPICS)}")
modules = [
    import_module(f"soak.{name.replace('-', '_')}") for name in ([topic] if topic else TOPICS)
]
faults = []
with tempfile.TemporaryDirectory() as folder:
    os.chmod(folder, 0o755)
    os.chdir(folder)
    for module in modules:
        print(f"\n### {module.__doc__}", flush=True)
        faults += module.run(*arguments)
sys.exit("\n".join(faults) or None)
