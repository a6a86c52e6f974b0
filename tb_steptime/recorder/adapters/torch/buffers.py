"""Follows a `torch.save` into a buffer or an archive's member, until its bytes are in a file.

The functions that write files are native, and cannot be hooked. So a profile function watches the
thread for a short while after the call.
"""

from __future__ import annotations

import io
import os
import sys
import weakref
from collections import Counter
from types import FrameType
from typing import Any

from ... import kit

_MOST_EVENTS = 10_000  # calls and returns, which take a few milliseconds to watch
_MOST_MISSES = 3  # for a line; one whose buffers reach no file only copies or sends tensors
_COMPRESSION = 8  # at most; a smaller file holds something else


class _Misses(kit.Notes):
    def __init__(self) -> None:
        self.by_line: Counter[str | None] = Counter()


class _Follower:
    def __init__(self, recorder: kit.Recorder, save: kit.Save, size: int) -> None:
        self.recorder, self.save, self.size = recorder, save, size
        self.file: tuple[weakref.ref[Any], str] | None = None  # which is being written
        self._step, self._where = recorder.state.step, kit.frames.where()
        self._left = _MOST_EVENTS

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        self._left -= 1
        state = self.recorder.state
        if not self._left or state.open_step() not in (None, self._step) or state.open_save():
            sys.setprofile(None)
        elif self.file is not None:
            with kit.guarded():  # a temporary file is gone by now
                if getattr(self.file[0](), "closed", True):
                    self._arrive(self.file[1])
        elif event == "c_call" and getattr(function, "__name__", "") == "write":
            file = getattr(function, "__self__", None)
            if isinstance(file, (io.BufferedWriter, io.BufferedRandom, io.FileIO)):
                self._open(file)

    def _open(self, file: Any) -> None:
        with kit.guarded():  # it is detached, or has only a descriptor
            if not os.fsdecode(file.name).startswith("<"):  # standard output
                self.file = weakref.ref(file), os.fsdecode(file.name)

    def _arrive(self, path: str) -> None:
        self.file = None
        size = os.path.getsize(path)
        if size * _COMPRESSION >= self.size:
            self.recorder.notes(_Misses).by_line.pop(self._where, None)
            self.save, self.size = self.recorder.saves.reached(self.save, path), size


def follow(recorder: kit.Recorder, call: kit.Call, target: Any) -> kit.Running:
    """A package's save into memory counts only once it reaches a file. Each file is one save."""
    earlier, is_memory = sys.getprofile(), isinstance(target, io.BytesIO)
    is_ours = isinstance(earlier, _Follower)
    if is_ours:
        sys.setprofile(None)
    if isinstance(earlier, _Follower) and earlier.file is not None:  # the archive's next member
        try:
            yield
        finally:
            sys.setprofile(earlier)
        return
    sure = not is_memory or kit.frames.is_users_call()
    with recorder.saves.saving("save", "torch.save", None, sure=sure) as save:
        try:
            yield
        finally:
            if save is not None:
                save.came_to(None, None, call.error)
    misses, where = recorder.notes(_Misses).by_line, kit.frames.where()
    if save is not None and (is_ours or earlier is None) and misses[where] < _MOST_MISSES:
        misses[where] += 1
        sys.setprofile(_Follower(recorder, save, target.tell() if is_memory else 0))
