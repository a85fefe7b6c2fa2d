"""C++ and Rust names as a screen shows them. Files and queries have them whole."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

ELLIPSIS = "…"
_PLAIN_ARGUMENTS, _LONGEST_DETAIL = 12, 40
"""Characters: arguments this short are always shown, and longer ones to tell functions apart."""
_IS_CPP_OR_RUST = re.compile(r"\w*::|\w+[<(\[]|[<(].*?::|operator\b")
_IS_OF_A_JIT = re.compile(r"^py::|;::")
_NOISE = re.compile(
    r"\(anonymous namespace\)::|\[abi:\w+\]|\[[0-9a-f]{8,16}\](?=::)|::h[0-9a-f]{16}$"
    r"|(?<=std::)__(?:cxx11|1|ndk1)::"
)
_TOKEN = re.compile(
    r"(\boperator ?(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\)|\[\]|,)|->|[<>(){}\[\]]|, ?| as | for )"
)
_CLOSERS = {"<": ">", "(": ")", "{": "}", "[": "]"}
_QUALIFIER = re.compile(r"\b\w+::")
_USUAL_ARGUMENT = re.compile(
    r"std::(allocator|char_traits|default_delete|less|equal_to|hash)$|alloc::alloc::Global$"
)
_DEEPEST = 6


class _Name:
    """Brackets are paired once, and nothing is followed deeply, so any name takes linear time."""

    def __init__(self, whole: str) -> None:
        self._tokens = list(filter(None, _TOKEN.split(_NOISE.sub("", whole))))
        self._end_of: dict[int, int] = {}
        opened: list[int] = []
        self.is_balanced = False
        for at, token in enumerate(self._tokens):
            if token in _CLOSERS:
                opened.append(at)
            elif token in _CLOSERS.values():
                if not opened or _CLOSERS[self._tokens[opened[-1]]] != token:
                    return
                self._end_of[opened.pop()] = at
        self.is_balanced = not opened

    def text(self, has_detail: bool) -> str:
        return self._path(range(len(self._tokens)), has_detail, depth=0)

    def _outer(self, part: range) -> list[int]:
        """Its tokens that lie in no bracket, where an opening one stands for the pair."""
        found, at = [], part.start
        while at < part.stop:
            found.append(at)
            at = self._end_of.get(at, at) + 1
        return found

    def _path(self, part: range, has_detail: bool, depth: int) -> str:
        if depth > _DEEPEST:
            return ELLIPSIS
        pieces = []
        for at in self._outer(part):
            token = self._tokens[at]
            inner = range(at + 1, self._end_of.get(at, at))
            if token not in _CLOSERS:
                pieces.append(token)
            elif token == "<" and self._is_owner(at, part):
                pieces.append(self._owner(inner, has_detail, depth + 1))
            elif token in "<(":
                pieces.append(token + self._arguments(inner, has_detail, depth) + _CLOSERS[token])
            else:
                pieces.append(token + self._path(inner, has_detail, depth + 1) + _CLOSERS[token])
        return "".join(pieces)

    def _is_owner(self, at: int, part: range) -> bool:
        """Rust writes a method's type as `<T>`, `<T as Trait>` or `<impl Trait for T>`."""
        return at == part.start or f"{self._tokens[at + 1]} ".startswith("impl ")

    def _owner(self, part: range, has_detail: bool, depth: int) -> str:
        word = next((at for at in self._outer(part) if self._tokens[at] in (" as ", " for ")), None)
        if word is None:
            owner = self._path(part, has_detail, depth)
            return f"<{_QUALIFIER.sub('', owner)}>" if owner.startswith("impl ") else owner
        owner, trait = (
            self._path(side, has_detail, depth)
            for side in (range(part.start, word), range(word + 1, part.stop))
        )
        if self._tokens[word] == " for ":
            owner, trait = _QUALIFIER.sub("", trait), owner.removeprefix("impl ")
        # `&T` or `[T]` says nothing without the trait.
        if owner[:1].isalpha() and len(owner) > 1 and not has_detail:
            return owner
        return _QUALIFIER.sub("", f"<{owner} as {trait}>")

    def _arguments(self, part: range, has_detail: bool, depth: int) -> str:
        if not has_detail and len(part) > _PLAIN_ARGUMENTS:
            return ELLIPSIS
        commas = [at for at in self._outer(part) if self._tokens[at][0] == ","]
        starts = [part.start, *(at + 1 for at in commas)]
        arguments = [
            _QUALIFIER.sub("", self._path(range(start, end), False, depth + 1))
            for start, end in zip(starts, [*commas, part.stop], strict=True)
            if start == part.start or not _USUAL_ARGUMENT.match(self._tokens[start])
        ]
        text = ", ".join(filter(None, map(str.strip, arguments))).replace(
            "basic_string<char>", "string"
        )
        is_plain = len(text) <= _PLAIN_ARGUMENTS and ELLIPSIS not in text
        return text if has_detail or is_plain else ELLIPSIS


@lru_cache(maxsize=1 << 16)
def shortened(whole: str, has_detail: bool = False) -> str:
    """Other languages' names stay as they are. Several functions may have one short name."""
    if not _IS_CPP_OR_RUST.match(whole) or _IS_OF_A_JIT.search(whole):
        return whole
    name = _Name(whole)
    short = name.text(has_detail) if name.is_balanced else whole
    return short if 0 < len(short) < len(whole) else whole


def _tagged(whole: str) -> str:
    """The tag is the same in every recording."""
    tag = zlib.crc32(whole.encode(errors="replace")) % (1 << 24)
    return f"{shortened(whole)} ~{tag:06x}"


def is_shown_as(whole: str, shown: str) -> bool:
    """Whether a screen may show the name so, in any company."""
    return shortened(whole) != whole and shown in (
        shortened(whole),
        shortened(whole, has_detail=True),
        _tagged(whole),
    )


class ShortNames:
    """Of some functions. Those with different names keep different ones."""

    def __init__(self, names: Iterable[str | None] = ()) -> None:
        self._names = names

    @cached_property
    def _short(self) -> dict[str, str]:
        shown = {name: shortened(name) for name in self._names if name}
        if all(whole == short for whole, short in shown.items()):
            return {}
        for whole in _sharing(shown):
            detailed = shortened(whole, has_detail=True)
            is_readable = len(detailed) <= len(shown[whole]) + _LONGEST_DETAIL
            shown[whole] = detailed if is_readable else _tagged(whole)
        for whole in _sharing(shown):
            shown[whole] = min(whole, _tagged(whole), key=len)
        while sharing := _sharing(shown):
            shown |= {whole: whole for whole in sharing}
        return {whole: short for whole, short in shown.items() if short != whole}

    def of(self, whole: str) -> str:
        return self._short.get(whole, whole)

    def within(self, text: str) -> str:
        """For a sentence that may have names in it."""
        present = sorted((whole for whole in self._short if whole in text), key=len, reverse=True)
        if not present:
            return text
        return re.sub("|".join(map(re.escape, present)), lambda found: self.of(found[0]), text)


def _sharing(shown: dict[str, str]) -> list[str]:
    """The shortened names that are shown as another is."""
    wholes = defaultdict(list)
    for whole, short in shown.items():
        wholes[short].append(whole)
    return [
        whole for short, each in wholes.items() if len(each) > 1 for whole in each if whole != short
    ]
