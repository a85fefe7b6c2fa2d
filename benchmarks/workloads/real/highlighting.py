"""Pygments colours some of the standard library: generators and regular expressions."""

import sysconfig
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

files = sorted(Path(sysconfig.get_path("stdlib"), "asyncio").glob("*.py"))
files += sorted(Path(sysconfig.get_path("stdlib"), "email").glob("*.py"))
print(sum(len(highlight(file.read_text(), PythonLexer(), HtmlFormatter())) for file in files))
