"""The source view's text, in coloured pieces."""

from functools import cache

from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES, Literal, Name, _TokenType, is_token_subtype

from cutaway.tables.result import ViewTable

Pieces = list[tuple[str, str]]
"""A line, as (style, text)."""

_LEXERS = {"py": "python", "pyx": "cython", "rs": "rust", "go": "go", "js": "js", "java": "java"}
_LEXERS |= dict.fromkeys(("c", "h", "cc", "cpp", "cxx", "hh", "hpp", "tcc"), "cpp")


def highlighted(table: ViewTable) -> list[Pieces]:
    """For each row. Instructions, and languages that are not known, stay plain."""
    texts = [text or "" for text in table.values("source_text")]
    result = [[("", text)] for text in texts]
    file_name = next(filter(None, table.values("source_file_name")), "")
    if lexer := _LEXERS.get(file_name.rpartition(".")[2].lower()):
        rows = [row for row, kind in enumerate(table.values("kind")) if kind == "line"]
        source = "".join(f"{texts[row]}\n" for row in rows)
        for row, pieces in zip(rows, _lines_of(source, lexer), strict=False):
            result[row] = pieces
    return result


def _lines_of(source: str, lexer: str) -> list[Pieces]:
    """The text is read as a whole, since a string or a comment may span lines."""
    lines: list[Pieces] = [[]]
    for _, kind, text in get_lexer_by_name(lexer).get_tokens_unprocessed(source):
        first, *later = [(_style(kind), part) for part in text.split("\n")]
        lines[-1].append(first)
        lines += [[piece] for piece in later]
    return lines


@cache
def _style(kind: _TokenType) -> str:
    """The page colours Keyword or Comment as a whole, but Name.Function and Literal.String."""
    depth = 2 if is_token_subtype(kind, Literal) or is_token_subtype(kind, Name) else 1
    while kind.parent is not None and len(kind) > depth:
        kind = kind.parent
    return STANDARD_TYPES.get(kind, "")
