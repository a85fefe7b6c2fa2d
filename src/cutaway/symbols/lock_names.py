"""What a line of source calls the lock that it waits for, and where that lock is made."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from cutaway.symbols.python_code import parse

_WAITING_METHODS = {"acquire", "__enter__", "wait", "wait_for", "get", "put", "join", "result"}
_NATIVE_USES = [
    re.compile(pattern)
    for pattern in (
        r"\b(?:pthread_|sem_|mtx_|cnd_|omp_set_|call_once)\w*\s*\(\s*&?([^,()\"']+)[,)]",
        r"_(?:guard|lock)\b\s*(?:<[^()]*>)?\s*\w+\s*[({]\s*([^,(){}\"']+)[)}]",
        r"((?:\w+(?:\.|->))*\w+)(?:\.|->)(?:lock|lock_shared|wait|wait_for|wait_until"
        r"|wait_while|wait_timeout|acquire|read|write|call_once|get_or_init|recv|R?Lock)\(",
    )
]
_Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Named(NamedTuple):
    name: str
    made_at: int | None = None
    maker: str = ""
    """The call that makes it."""
    method: str = ""


def in_native_line(text: str) -> str | None:
    return next((found[1].strip() for use in _NATIVE_USES if (found := use.search(text))), None)


class PythonFile:
    def __init__(self, source: bytes) -> None:
        self._uses: dict[int, list[tuple[ast.expr, str, tuple[_Scope, ...]]]] = {}
        # By name, or `.attribute`; then by the function or class that it belongs to.
        self._made: dict[str, dict[_Scope | None, list[ast.Call]]] = {}
        for node, scopes in _with_scopes(parse(source)):
            if isinstance(node, ast.With | ast.AsyncWith):
                for item in node.items:
                    for line in {node.lineno, item.context_expr.lineno}:
                        self._uses.setdefault(line, []).append((item.context_expr, "", scopes))
            elif isinstance(node, ast.Attribute) and node.attr in _WAITING_METHODS:
                for line in {node.lineno, node.end_lineno or 0}:
                    self._uses.setdefault(line, []).append((node.value, node.attr, scopes))
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._note_made(target, node.value, scopes)

    def _note_made(self, target: ast.expr, call: ast.expr, scopes: tuple[_Scope, ...]) -> None:
        if isinstance(target, ast.Tuple) and isinstance(call, ast.Tuple):
            for pair in zip(target.elts, call.elts, strict=False):
                self._note_made(*pair, scopes)
        if not isinstance(call, ast.Call):
            return
        scope = scopes[-1] if scopes else None
        if isinstance(target, ast.Attribute) and ast.unparse(target.value) in ("self", "cls"):
            key, scope = f".{target.attr}", _class_around(scopes)
        elif isinstance(target, ast.Name):
            key = f".{target.id}" if isinstance(scope, ast.ClassDef) else target.id
        else:
            return
        self._made.setdefault(key, {}).setdefault(scope, []).append(call)

    def global_named(self, name: str) -> Named:
        return _named(name, self._made.get(name, {}).get(None, []))

    def used_at(self, line: int, earlier_withs: int) -> Named | None:
        """`earlier_withs` tells apart the items of `with a, b:`."""
        uses = self._uses.get(line, [])
        entered = [use for use in uses if not use[1]]
        if not uses:
            return None
        expression, method, scopes = entered[earlier_withs % len(entered)] if entered else uses[0]
        return self._resolve(expression, scopes)._replace(method=method)

    def _resolve(self, expression: ast.expr, scopes: tuple[_Scope, ...]) -> Named:
        text = _outline(expression)
        if isinstance(expression, ast.Attribute):
            owners = self._made.get(f".{expression.attr}", {})
            owner = (
                _class_around(scopes) if ast.unparse(expression.value) in ("self", "cls") else None
            )
            if not owner and len(owners) == 1:
                (owner,) = owners
            if owner:
                return _named(f"{owner.name}.{expression.attr}", owners.get(owner, []))
        elif isinstance(expression, ast.Name):
            for scope in reversed(scopes):
                if calls := self._made.get(text, {}).get(scope):
                    return _named(text, calls)
                if not isinstance(scope, ast.ClassDef) and text in _parameters(scope.args):
                    return Named(text)
            return self.global_named(text)
        return Named(text)


def _named(name: str, calls: list[ast.Call]) -> Named:
    return (
        Named(name, calls[0].lineno, ast.unparse(calls[0].func)) if len(calls) == 1 else Named(name)
    )


def _outline(expression: ast.expr) -> str:
    """Names only: a literal could be a secret, and a recording holds no source text."""
    match expression:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name):
            return f"{_outline(owner)}.{name}"
        case ast.Subscript(owner, key):
            return f"{_outline(owner)}[{_outline(key)}]"
        case ast.Call(function):
            return f"{_outline(function)}()"
    return "…"


def _parameters(arguments: ast.arguments) -> set[str]:
    return {node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg)}


def _class_around(scopes: tuple[_Scope, ...]) -> _Scope | None:
    return next((scope for scope in reversed(scopes) if isinstance(scope, ast.ClassDef)), None)


def _with_scopes(module: ast.Module) -> Iterator[tuple[ast.AST, tuple[_Scope, ...]]]:
    pending: list[tuple[ast.AST, tuple[_Scope, ...]]] = [(module, ())]
    for node, scopes in pending:
        yield node, scopes
        inner = (*scopes, node) if isinstance(node, _Scope) else scopes
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
