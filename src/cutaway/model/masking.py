"""Masks the secrets in a command line.

A secret is known by the name before it or by its place in a URL. Where its end is in doubt, too
much is masked rather than too little.
"""

import re
from collections.abc import Sequence

MASK = "***"

# The words are searched as one text, with NUL between them, which no argument can hold.
_BREAK = "\0"

_SECRET_ANYWHERE = re.compile(r"(password|passwd|passphrase|secret)$")
_SECRET_AT_END = re.compile(
    r".*token|(api|access|secret|private|auth|license|master)?key|(db|ssh|store|key|require)?pass"
    r"|pwd|pw|auth|authorization|bearer|credentials?|cookie|jwt|sig|signature"
)
_ABOUT_A_SECRET = re.compile(r"file|path|dir|fd|stdin|env|name|id|type|len|length|policy|prompt|py")
_SWITCH = re.compile(r"no|ask|skip|use|with|without|enable|disable|show")
_INNOCENT = re.compile(
    r"(.* )?((sort|primary|foreign|partition|group|cache|public|hot) key"
    r"|(max|min|per|eos|bos|pad|unk|sep|stop) token|(first|second|single|multi) pass)"
)
_PART_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_NAMED = re.compile(
    r"""(?<![\w.-]) (?<!//) (?P<name>[\w.-]++)
    (?: (?P<closing>\\*+["']\]?|\])? [ \t]*+ (?P<sign>=>|:=|=(?!=)|:(?![:/])) [ \t]*+
      | \\*+["'],\s*+(?=\\*+["'])  # as in ["--token", "x"]
      | ["']? (?:\s|\\\n)++
      | \0 )""",
    re.VERBOSE,
)
_NEXT_OPTION = re.compile(r"(--[a-z][a-z-]*|-[a-zA-Z])([=\s\0]|$)")
_SCHEME = re.compile(r"(bearer|basic|token|digest|negotiate) +", re.IGNORECASE)
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c|--command")

_REST_OF_WORD = re.compile(r"[^\0]*")
_REST_OF_HEADER = re.compile(r"""[^\0\n]*?(?=\\*["'](?:[\s,)]|$)|[\0\n]|$)""")
_QUERY_VALUE = re.compile(r"""[^\0\s&#"']*""")
_OPENING_QUOTE = re.compile(r"""[bfr$]?(\\*["'])""")
_UNQUOTED = re.compile(r"""(?:\\[^\0"']|[^\0\s;&|"'\\])*""")
_LIST = re.compile(r"[^\0\]}]*[\]}]?")
_CLOSERS = ",)}]"

_BY_PLACE = re.compile(
    r"""(?: ://[^\0\s:/@]*+: (?!\d+[/?]) (?P<of_url>[^\0\s/]{1,999}|[^\0\s@]{1,999}) @
      | https?:// (?P<as_user>[\w-]{20,}+) @
      | \b[Bb]earer\ + (?P<of_bearer>[\w.~+/=-]{8,})
      | \bcurl\b .{0,999}? [\s\0](?:-u|--user)[\s\0=]? ["']?[^\0\s:]*:(?P<of_curl>[^\0\s"']+)
      | \b(?:mysql|mariadb)[\w-]* [\s\0] (?:.{0,999}?[\s\0])?? -p(?P<of_mysql>[^\0\s]+)
      | \bsshpass[\s\0]-p[\s\0]? (?P<of_sshpass>[^\0\s]+) )""",
    re.VERBOSE,
)


def masked(words: Sequence[str]) -> list[str]:
    """As many words as were given. One of them may be a whole script, or a whole command line."""
    text = _BREAK.join(word.replace(_BREAK, " ") for word in words)
    text = _BY_PLACE.sub(_mask_group, text)
    pieces, copied, position = [], 0, 0
    while found := _NAMED.search(text, position):
        position = found.end("name")
        if _announces_secret(found):
            start, end = _extent_of_value(found)
            if end > start:
                pieces += [text[copied:start], MASK]
                copied = position = end
    return "".join([*pieces, text[copied:]]).split(_BREAK) if words else []


def masked_text(text: str) -> str:
    return masked([text])[0]


def _mask_group(found: re.Match[str]) -> str:
    start, end = found.span(found.lastgroup or 0)
    # What lies before the secret may hold another.
    before = _BY_PLACE.sub(_mask_group, found.string[found.start() : start])
    return before + MASK + found.string[end : found.end()]


def _is_secret_name(name: str) -> bool:
    parts = [part.lower() for part in _PART_OF_NAME.findall(name)]
    if not parts or _ABOUT_A_SECRET.fullmatch(parts[-1]) or _INNOCENT.fullmatch(" ".join(parts)):
        return False
    return bool(_SECRET_AT_END.fullmatch(parts[-1])) or any(map(_SECRET_ANYWHERE.search, parts))


def _announces_secret(found: re.Match[str]) -> bool:
    text, name, sign = found.string, found["name"], found["sign"]
    if not _is_secret_name(name):
        return False
    if not sign:
        if not name.startswith("-"):  # as in `aws configure set aws_secret_access_key x`
            return name.startswith("aws_")
        is_switch = _SWITCH.fullmatch(name.lstrip("-").partition("-")[0])
        return not is_switch and not _NEXT_OPTION.match(text, found.end())
    if sign == ":" and found[0].endswith(":") and not found["closing"]:  # as in `gunicorn auth:app`
        return bool(re.search(r"(?i)-|authorization|password|cookie", name))
    if name == "key" and text.endswith(("(", ",", ", "), 0, found.start()):  # as in `key=len`
        return bool(_OPENING_QUOTE.match(text, found.end()))
    return not (name == "PWD" and text.startswith("/", found.end()))


def _extent_of_value(found: re.Match[str]) -> tuple[int, int]:
    text, start = found.string, found.end()
    before = text[found.start() - 1 : found.start()]
    if scheme := _SCHEME.match(text, start):
        start = scheme.end()
    if found[0].endswith(_BREAK) or _begins_argument(text, found.start()):
        return start, _end_of(_REST_OF_WORD, text, start)
    if opening := _OPENING_QUOTE.match(text, start):
        return opening.end(), _end_of_quoted(text, opening.end(), opening[1])
    if before in ("?", "&"):
        return start, _end_of(_QUERY_VALUE, text, start)
    if before in ("'", '"') and found["sign"] and not found["closing"]:  # as in "TOKEN=a b"
        return start, _end_of_quoted(text, start, before)
    if found["sign"] == ":" and found["name"].lower() == "cookie":
        return start, _end_of(_REST_OF_HEADER, text, start)
    if found["closing"] and text.startswith(("[", "{"), start):
        return start, _end_of(_LIST, text, start)
    return start, start + len(text[start : _end_of_shell_word(text, start)].rstrip(_CLOSERS))


def _end_of_quoted(text: str, start: int, quote: str) -> int:
    """Between single quotes a backslash escapes in Python, and does not in a shell."""
    ends = []
    for has_escapes in {True, quote != "'"}:
        end = _after_quote(text, start, quote, has_escapes)
        if end is None:
            return _end_of(_REST_OF_WORD, text, start)
        if text[end : end + 1] not in _CLOSERS:  # as in 'it'"'"'s'
            end = _end_of_shell_word(text, end)
        ends.append(start + len(text[start:end].removesuffix(quote)))
    return max(ends)


def _after_quote(text: str, start: int, quote: str, has_escapes: bool) -> int | None:
    inside = r"(?:\\[^\0]|[^\0\\])" if has_escapes else r"[^\0]"
    found = re.compile(f"{inside}*?{re.escape(quote)}").match(text, start)
    return found.end() if found else None


def _end_of_shell_word(text: str, position: int) -> int:
    while True:
        position = _end_of(_UNQUOTED, text, position)
        opening = _OPENING_QUOTE.match(text, position)
        if not opening:
            return position
        end = _after_quote(text, opening.end(), opening[1], has_escapes=opening[1] != "'")
        if end is None and text[opening.end() : opening.end() + 1] in f"{_BREAK} {_CLOSERS}":
            return position  # The quote closes something that began before the secret.
        position = end or opening.end()


def _begins_argument(text: str, position: int) -> bool:
    """Then its value is the rest of the argument, spaces and all; but not so in a script."""
    if not text.endswith(_BREAK, 0, position):
        return False
    previous = text[text.rfind(_BREAK, 0, position - 1) + 1 : position - 1]
    return text.startswith("-", position) or not _SCRIPT_OPTION.fullmatch(previous)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
