"""A save or a load that is under way."""

from __future__ import annotations

import itertools
import os
import sys
from collections import Counter
from stat import S_ISDIR

from ..base import active, clock, frames, threads
from ..base.guard import guarded, uninterrupted
from ..base.model import Record

_MOST_CALLS = 2000

_ids = itertools.count()


class Save:
    def __init__(
        self, kind: str, api: str, path: str | None, step: int | None, sure: bool = False
    ) -> None:
        self._earlier: dict[str, tuple[int, int]] = {}
        with guarded(OSError, ValueError):
            if sure and kind == "save" and path and S_ISDIR(os.stat(path).st_mode):
                self._earlier = uninterrupted(_files_at, path)
        self.id, self.kind, self.api, self.start = next(_ids), kind, api, clock.now()
        self.is_certain = False
        self.goes_on = False  # in the background, so its files are incomplete when it ends
        self._path, self._step = path, step
        self._variables: int | None = None
        self._error: str | None = None
        self._calls: list[tuple[int, int, str]] = []
        self._callers: Counter[frames.Stack] = Counter()
        self._call_ns = self._first_calls = 0

    def called(self, start: int, name: str, is_first: bool) -> None:
        """Notes a call of the backend that has just returned."""
        duration = clock.now() - start
        self._call_ns += duration
        self._first_calls += is_first
        self._callers[frames.stack(threads.chain(sys._getframe()))] += 1
        if len(self._calls) < _MOST_CALLS:
            self._calls.append((start, duration, name))

    def suggest(self, path: str | None) -> None:
        """Takes the path from a nested save, if this save is unconfirmed and has no path."""
        if not self.is_certain and self._path is None:
            self._path = path

    def came_to(self, path: str | None, variables: int | None, error: BaseException | None) -> None:
        self._path, self._variables = path or self._path, variables
        self._error = None if error is None else active.describe(error)

    def beginning(self) -> Record:
        return {
            "id": self.id,
            "start": self.start,
            "kind": self.kind,
            "api": _saver() or self.api,
            "path": self._path and frames.short_path(self._path),
            "step": self._step,
            "where": frames.where(),
        }

    def ending(self, end: int) -> Record:
        stack = self._callers.most_common(1)[0][0] if self._callers else ()
        return {
            "id": self.id,
            "duration_ns": end - self.start,
            "path": self._path and frames.short_path(self._path),
            "bytes": None if self._error or self.goes_on else self._bytes(),
            "variables": self._variables,
            "error": self._error,
            "call_count": sum(self._callers.values()),
            "call_ns": self._call_ns,
            "first_calls": self._first_calls,
            "calls": self._calls,
            "caller": stack[-1][0] if stack else None,
            "caller_stack": stack,
        }

    def completion(self, error: BaseException | None) -> Record:
        """The record for the end of the save's background part."""
        return {
            "id": self.id,
            "time": clock.now(),
            "bytes": None if error else self._bytes(),
            "error": error and active.describe(error),
        }

    def _bytes(self) -> int | None:
        """The size of the files that it wrote or read. A folder may hold others too."""
        files = uninterrupted(_files_at, self._path) if self._path else {}
        return sum(now[0] for file, now in files.items() if now != self._earlier.get(file)) or None


def _saver() -> str | None:
    savers = {name for each in active.frameworks for name in each.savers}
    for frame in frames.outwards():
        code = frame.f_code
        if code.co_varnames[:1] == ("self",) and not frames.is_user_code(code):
            for base in type(frame.f_locals.get("self")).__mro__:
                if base.__name__ in savers:
                    return base.__name__
    return None


def _files_at(path: str) -> dict[str, tuple[int, int]]:
    """The size and time of a file, of a checkpoint's files with this prefix, or of a folder's."""
    import glob

    ends = (end for each in active.frameworks for end in each.checkpoint_files)
    parts = (file for end in ends for file in glob.glob(glob.escape(path) + end))
    files = [path] if os.path.isfile(path) else list(parts)
    if not files:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    with guarded(OSError):  # another worker is tidying up
        stats = {file: os.stat(file) for file in files}
        return {file: (stat.st_size, stat.st_ctime_ns) for file, stat in stats.items()}
    return {}
