"""One process's event file, and the profiles beside it."""

from __future__ import annotations

import os
from functools import lru_cache

from ..base import clock
from ..base.guard import guarded, let_through, uninterrupted
from . import event_file

_BINARY = getattr(os, "O_BINARY", 0)


@lru_cache(maxsize=None)
def temporary_directory() -> str:
    import tempfile

    return uninterrupted(tempfile.gettempdir)


class LogFile:
    """The file is reopened for each write.

    That way a deletion is noticed, and no descriptor stays open that a script could close and then
    reuse for a file of its own. Writes are unbuffered, so a fork or a kill can neither repeat nor
    lose one.
    """

    def __init__(self, folder: str, host: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder, self._size = folder, 0
        second = clock.now() // clock.SECOND
        while True:
            name = f"events.out.tfevents.{second}.{host}.{os.getpid()}.steptime"
            self.path = os.path.join(folder, name)
            with guarded(FileExistsError):  # another recording by this process
                os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
                break
            second += 1

    def is_intact(self) -> bool:
        try:
            return os.stat(self.path).st_size == self._size
        except (FileNotFoundError, NotADirectoryError) as error:
            let_through(error)
            return False

    def append(self, events: list[bytes]) -> None:
        rest = memoryview(event_file.framed(events))
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | _BINARY)
        try:
            while rest:
                written = os.write(descriptor, rest)
                self._size, rest = self._size + written, rest[written:]
        finally:
            os.close(descriptor)

    def add_beside(self, path: str, data: bytes) -> None:
        """Writes a file atomically. `path` is relative to the log's folder."""
        *folders, name = path.split("/")
        folder = self._folder
        for each in folders:  # not `makedirs`, which would bring a deleted log directory back
            folder = os.path.join(folder, each)
            with guarded(FileExistsError):
                os.mkdir(folder)
        hidden = os.path.join(folder, f".{name}")
        try:
            with open(hidden, "wb") as file:
                file.write(data)
            os.replace(hidden, os.path.join(folder, name))
        finally:
            with guarded(OSError):
                os.remove(hidden)
