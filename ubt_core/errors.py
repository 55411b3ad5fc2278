"""Errors that a user can fix."""

from pathlib import Path


class UserError(Exception):
    """A fault in the user's input or set-up. The message names the cause and the remedy."""


class ImageError(UserError):
    """One image cannot be used. Work on the others goes on."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path = path
        self.reason = reason


def describe(error: Exception) -> str:
    """One line on a `UserError`, or on a fault of the disk."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    else:
        cause = str(error)
    return f"{cause}. Check the path, its permissions and the free disk space."
