"""Source files as rows of a profile."""

from cutaway.model.builder import CodeBuilder
from cutaway.model.text import storable
from cutaway.spool.session import Session
from cutaway.symbols.archives import Archives
from cutaway.symbols.sources import find_content, remember, snapshot


class SourceFiles:
    def __init__(self, code: CodeBuilder, session: Session, embed: bool, root: str) -> None:
        self._code = code
        self._at_start = session.sources_at_start
        self._embed, self._root = embed, root
        self._ids: dict[str, int] = {}
        self._archives = Archives()

    def add(self, path: str, unchanged_since: float) -> int:
        """`unchanged_since` is a time at which the text had already been compiled."""
        if path not in self._ids:
            digest = self._at_start.get(path) or snapshot(
                self._root + path, unchanged_since, self._archives
            )
            content = find_content(path, digest) if self._embed else None
            self._ids[path] = self._code.sources.add(
                path, path=storable(path), digest=digest, content=content
            )
        return self._ids[path]

    def add_text(self, name: str, text: bytes) -> int:
        """Text that only the program had. It may give one name to several."""
        digest = remember(text)
        return self._code.sources.add(
            (name, digest),
            path=storable(name),
            digest=digest,
            content=text if self._embed else None,
        )

    def content(self, source: int) -> bytes | None:
        row = self._code.sources.rows[source]
        return find_content(row["path"], row["digest"])
