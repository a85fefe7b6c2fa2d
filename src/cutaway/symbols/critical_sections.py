"""The stretches of Python source that take a lock and release it themselves."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from cutaway.symbols.python_code import parse


class Section(NamedTuple):
    lock: str
    """The last part of its name, which is the same in `self.lock` and in `cache.lock`."""
    taking: range
    """The lines that take it."""
    holding: range


def critical_sections(source: bytes) -> list[Section]:
    sections = []
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.With):
            first, last = node.body[0].lineno, node.end_lineno or node.lineno
            taking = range(node.lineno, max(first, node.lineno + 1))
            for item in node.items:
                sections.append(Section(_name(item.context_expr), taking, range(first, last + 1)))
        for _, block in ast.iter_fields(node):
            if isinstance(block, list):
                sections += _explicit_sections(block)
    return [section for section in sections if section.lock]


def _explicit_sections(block: list[ast.AST]) -> Iterator[Section]:
    """A release pairs with the latest `acquire()` before it, and with no other."""
    taken: dict[str, list[int]] = {}
    for statement in block:
        for step in statement.finalbody if isinstance(statement, ast.Try) else [statement]:
            match step:
                case ast.Expr(ast.Call(ast.Attribute(lock, "acquire"))):
                    taken.setdefault(_name(lock), []).append(step.lineno)
                case ast.Expr(ast.Call(ast.Attribute(lock, "release"))) if taken.get(_name(lock)):
                    line = taken[_name(lock)].pop()
                    yield Section(_name(lock), range(line, line + 1), range(line + 1, step.lineno))


def _name(expression: ast.expr) -> str:
    match expression:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(owner, _):
            return _name(owner)
    return ""
