"""Regenerate what Cutaway knows of each CPython: struct layouts and opcode tables.

Usage: python tools/describe_cpython.py PYTHON...   (every supported build, with its headers)
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DESCRIBERS = {
    ROOT / "native/walk/cpython/layouts.inc": ROOT / "tools/describe_cpython.c",
    ROOT / "native/walk/cpython/free_lists.inc": ROOT / "tools/describe_free_lists.c",
}
OPCODES = ROOT / "src/cutaway/symbols/opcodes.json"

# Maps each opcode, specialised ones too, to its plain name and its count of cache words.
PRINT_OPCODES = """
import dis, json
caches = getattr(dis, "_inline_cache_entries", {})
if isinstance(caches, list):
    caches = dict(zip(dis.opname, caches))
table = []
for name in getattr(dis, "_all_opname", dis.opname)[:256]:
    name = getattr(dis, "deoptmap", {}).get(name, name)
    if name.removeprefix("INSTRUMENTED_") in dis.opmap:
        name = name.removeprefix("INSTRUMENTED_")
    table.append([name, caches.get(name, 0)])
print(json.dumps(table))
"""


def ask(python: str, program: str) -> str:
    return subprocess.check_output([python, "-c", program], text=True).strip()


def describe(python: str, source: Path) -> str:
    include = ask(python, "import sysconfig; print(sysconfig.get_path('include'))")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "describe")
        subprocess.run(
            ["cc", "-O1", "-w", f"-I{include}", f"-I{include}/internal"]
            + [f"-I{include}/internal/mimalloc", "-o", str(program), str(source)],
            check=True,
        )
        return subprocess.check_output([program], text=True)


def opcodes_of(python: str) -> tuple[str, object]:
    minor = ask(python, "import sys; print(sys.version_info.minor)")
    return minor, json.loads(ask(python, PRINT_OPCODES))


if __name__ == "__main__":
    pythons = sys.argv[1:]
    for output, source in DESCRIBERS.items():
        entries = sorted(describe(python, source) for python in pythons)
        output.write_text("/* Written by tools/describe_cpython.py. */\n" + "".join(entries))
    tables = sorted(dict(map(opcodes_of, pythons)).items())
    lines = (f'"{minor}": {json.dumps(table)}' for minor, table in tables)
    OPCODES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
