"""Marks each of the user's lines in a trace as it begins, so that every op has its line.

Kineto's own `with_stack` records every Python call, which makes a trace many times larger.
"""

from __future__ import annotations

import sys
from threading import get_ident
from types import FrameType
from typing import Any, Callable
from urllib.parse import quote

from ... import kit
from . import compiles

# Marks are paid for by what PyTorch does, so a loop of plain Python soon runs unwatched.
_MOST_CREDIT, _FOR_A_NODE, _FOR_A_MODULE = 200, 8, 10
_IS_SAFE = sys.version_info >= (3, 11)  # before, tracing can undo a write to a closure's variable


class Lines:
    def __init__(self, mark: Callable[[str], None]) -> None:
        self._mark, self._nodes = mark, sys.modules["torch"]._C._autograd._get_sequence_nr
        self._files: dict[str, str] = {}  # as they are marked; empty unless the user's
        self._credit, self._node, self._last = _MOST_CREDIT, self._nodes(), ""
        self._tracer, self._is_on, self._thread = self._on_call, False, get_ident()

    def follow(self, is_wanted: bool = True) -> None:
        """Marks the current line, and the next ones if `is_wanted`.

        It leaves a debugger, and what Dynamo compiles, alone.
        """
        is_free = sys.gettrace() is None and self._thread == get_ident()
        if not _IS_SAFE or not is_free or compiles.has_run:
            return
        self._credit = min(self._credit + _FOR_A_MODULE, _MOST_CREDIT)
        if not self._is_on:
            self._is_on = kit.frames.is_followed = True
            for frame in kit.frames.user_frames():
                frame.f_trace = self._on_line
            self._at(next(kit.frames.user_frames(), None))
        if is_wanted:
            sys.settrace(self._tracer)

    def pause(self) -> bool:
        """For library code and our own, which tracing would slow down. True if it was on."""
        was_on = sys.gettrace() is self._tracer
        if was_on:
            sys.settrace(None)
        return was_on

    def resume(self, was_on: bool) -> None:
        """Called by a module's `__call__` as it returns."""
        caller = sys._getframe(1).f_back
        if was_on or (caller and self._file(caller.f_code.co_filename)):
            self.follow()

    def stop(self) -> None:
        self.pause()
        if self._is_on:
            for frame in kit.frames.user_frames():
                if frame.f_trace == self._on_line:
                    frame.f_trace = None
            self._at(None)
            self._is_on = kit.frames.is_followed = False

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        if compiles.has_run or not self._is_on:
            return self.stop()
        path = frame.f_code.co_filename
        return self._on_line if self._files.get(path, True) and self._file(path) else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        if not self._is_on:  # a generator that was suspended
            return
        node = self._nodes()
        self._credit = min(self._credit + _FOR_A_NODE * (node - self._node), _MOST_CREDIT) - 1
        self._node = node
        at: FrameType | None = frame
        if event == "return":
            at = frame.f_back
            while at is not None and not self._file(at.f_code.co_filename):
                at = at.f_back
        if self._credit > 0:
            self._at(at)
        else:
            self.stop()

    def _at(self, frame: FrameType | None) -> None:
        where = f"{self._file(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
        if where != self._last:
            self._last = where
            self._mark(f"steptime.line#{where}")

    def _file(self, path: str) -> str:
        if path not in self._files:
            file, is_users, _ = kit.frames.source(path)
            self._files[path] = quote(file, errors="replace") if is_users else ""
        return self._files[path]
