"""What Cutaway assumes of each CPython, against that CPython."""

import json
import subprocess
from pathlib import Path

import describe_cpython
import pytest
from support import ask, minor_of

from cutaway.symbols.python_code import decode_lines

ALL_CODE = """
import argparse, json
pending, found = [compile(open(argparse.__file__).read(), "", "exec")], []
for code in pending:
    pending += [each for each in code.co_consts if hasattr(each, "co_code")]
    lines = [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    found.append([code.co_linetable.hex(), code.co_firstlineno, lines])
print(json.dumps(found))
"""


def test_layouts_match_the_headers(python):
    if not Path(ask(python, "sysconfig.get_path('include')"), "Python.h").exists():
        pytest.skip("needs the interpreter's headers")
    for output, source in describe_cpython.DESCRIBERS.items():
        assert describe_cpython.describe(python, source) in output.read_text()


def test_opcodes_match(python):
    minor, table = describe_cpython.opcodes_of(python)
    assert json.loads(describe_cpython.OPCODES.read_text())[minor] == table


def test_line_tables_decode_as_the_interpreter_does(python):
    minor = minor_of(python)
    for table, first, expected in json.loads(subprocess.check_output([python, "-c", ALL_CODE])):
        ends, lines = decode_lines(bytes.fromhex(table), first, minor)
        ranges = zip([0, *ends], ends, lines, strict=False)
        decoded = [line for start, end, line in ranges for _ in range(start, end, 2)]
        assert decoded == [-1 if line is None else line for line in expected]
