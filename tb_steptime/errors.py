"""Errors that a user can cause. They are shown as one line instead of a traceback."""

from __future__ import annotations

from .redaction import without_credentials


class StepTimeError(Exception):
    """Bad usage or bad input. The message says what to change."""


class InputError(StepTimeError):
    """A file that cannot be used."""

    def __init__(self, path: str, cause: str) -> None:
        cause = " ".join(map(without_credentials, cause.split(" ")))  # drivers quote the URL
        super().__init__(without_credentials(path), cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{without_credentials(self.path)}: {self.cause}"

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.path, self.cause)


def os_cause(error: OSError) -> str:
    """The system's reason, without the number and the file name that `str` adds."""
    if isinstance(error, FileNotFoundError):
        return "no such file or directory"
    reason = error.strerror or str(error) or type(error).__name__
    return reason[0].lower() + reason[1:]
