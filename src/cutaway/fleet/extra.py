"""The libraries that a plain install lacks."""

from importlib.util import find_spec

from cutaway.model.errors import CutawayError


def require(library: str, purpose: str) -> None:
    """Without importing it, which takes up to a second."""
    if not find_spec(library):
        raise CutawayError(f"{purpose} needs {library}; run: pip install 'cutaway[fleet]'")
