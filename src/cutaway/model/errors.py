class CutawayError(Exception):
    """A failure the user can act on. The message is one line, with the cause and the remedy."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
