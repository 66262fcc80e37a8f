"""The one error that commands raise."""


class Failure(Exception):
    """Ends a command with this text and exit status, and no traceback."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
