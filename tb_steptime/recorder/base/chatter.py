"""Keeps the lines that a profiler logs about each of our traces off standard error.

Its log level would hide errors and the user's own messages too. So standard error goes to a file
while our profile starts or stops, and everything else in that file is then passed on.
"""

from __future__ import annotations

import os
import re
import threading
from typing import Callable, TypeVar

from .guard import guarded, uninterrupted

_Result = TypeVar("_Result")

_lock = threading.RLock()
_patterns: set[re.Pattern[bytes]] = set()


class _Detour:
    def __init__(self) -> None:
        import tempfile

        with tempfile.TemporaryFile("a+b") as file:
            self.file = os.dup(file.fileno())
        self._pid, self._identity, self._passed_on = os.getpid(), os.fstat(self.file), 0

    def is_ours(self) -> bool:
        """Not after a fork, nor if the script has closed all files and reused the number."""
        with guarded(OSError):
            return self._pid == os.getpid() and os.path.samestat(
                self._identity, os.fstat(self.file)
            )
        return False

    def pass_on(self) -> None:
        with guarded(OSError):
            size = os.fstat(self.file).st_size - self._passed_on
            text = os.pread(self.file, size, self._passed_on)
            self._passed_on += len(text)
            for pattern in _patterns:
                text = pattern.sub(b"", text)
            while text:
                text = text[os.write(2, text) :]


_detour: _Detour | None = None


def without(progress: re.Pattern[bytes], work: Callable[[], _Result]) -> _Result:
    """Runs `work`, which starts or stops our profile, and drops the lines that match."""
    global _detour
    if os.name != "posix":
        return work()
    with _lock:
        _patterns.add(progress)
        original = None
        try:
            with guarded(OSError):  # no standard error, or no place for a file
                original = os.dup(2)
                if _detour is None or not _detour.is_ours():
                    _detour = uninterrupted(_Detour)
                os.dup2(_detour.file, 2)
            return work()
        finally:
            if original is not None:
                try:
                    os.dup2(original, 2)
                finally:
                    os.close(original)
                _pass_on()


def _pass_on() -> None:
    if _detour is not None and _detour.is_ours():
        _detour.pass_on()


def catch_up() -> None:
    """For a process that another thread started just then, which has inherited the file."""
    if _lock.acquire(blocking=False):  # after a fork, it may be held forever
        try:
            _pass_on()
        finally:
            _lock.release()
