"""Keeps the lines that TensorFlow logs about each of our traces off standard error.

Its log level is fixed at import, and would hide the user's messages too. So standard error goes to
a file while our profile starts or stops, and everything else in that file is then passed on.
"""

from __future__ import annotations

import os
import re
import threading
from typing import Callable, TypeVar

from ... import core

_Result = TypeVar("_Result")

_PROGRESS = re.compile(
    rb"(?m)(I\d{4} [\d:.]+ +\d+ |\d{4}-\d\d-\d\d [\d:.]+: I \S*/)"
    rb"(profiler_session|save_profile|capture_profile|device_tracer\w*|cupti_\w+)\.cc:\d+\] .*\n+"
    rb"|^Dumped .* to .*tb-steptime-[0-9a-f]{16}.*\n+"
)

_lock = threading.RLock()


class _Detour:
    def __init__(self) -> None:
        import tempfile

        with tempfile.TemporaryFile("a+b") as file:
            self.file = os.dup(file.fileno())
        self._pid, self._identity, self._passed_on = os.getpid(), os.fstat(self.file), 0

    def is_ours(self) -> bool:
        """Not after a fork, nor if the script has closed all files and reused the number."""
        with core.guarded(OSError):
            return self._pid == os.getpid() and os.path.samestat(
                self._identity, os.fstat(self.file)
            )
        return False

    def pass_on(self) -> None:
        with core.guarded(OSError):
            size = os.fstat(self.file).st_size - self._passed_on
            text = os.pread(self.file, size, self._passed_on)
            self._passed_on += len(text)
            text = _PROGRESS.sub(b"", text)
            while text:
                text = text[os.write(2, text) :]


_detour: _Detour | None = None


def without(work: Callable[[], _Result]) -> _Result:
    """Runs `work`, which starts or stops our profile."""
    global _detour
    if os.name != "posix":
        return work()
    with _lock:
        original = None
        try:
            with core.guarded(OSError):  # no standard error, or no place for a file
                original = os.dup(2)
                if _detour is None or not _detour.is_ours():
                    _detour = _Detour()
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


class Heirs(core.Notes):
    """A process that another thread started just then has inherited the file."""

    def report(self, recorder: core.Recorder, final: bool) -> None:
        if _lock.acquire(blocking=False):  # after a fork, it may be held forever
            try:
                _pass_on()
            finally:
                _lock.release()
