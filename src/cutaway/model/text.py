"""Text from a program, which may hold anything."""


def decode(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def storable(text: str) -> str:
    """Spell out the lone surrogates that stand for undecodable bytes in a path or argument."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
