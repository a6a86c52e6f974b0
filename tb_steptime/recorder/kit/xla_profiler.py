"""When XLA's profiler, which several frameworks share, may be stopped.

Any thread can stop it. But on a GPU, stopping calls `cuptiFinalize`, which needs an idle device,
and only the training thread can be sure that nothing more is being launched.
"""

from __future__ import annotations

import _thread
import threading
from typing import Callable

from .. import session
from ..base import clock
from ..base.backend import Profiler
from ..base.guard import guarded

_LONGEST_NS = 10 * clock.SECOND  # then it ends anyway, as a capture of the profiler's server does
_PATIENCE_S = 2


class XlaProfiler(Profiler):
    reason: str | None = None
    """Set for a server, whose captures may start at any moment, or another such user."""
    _is_on_device = False
    _thread = _start = 0

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self.synchronize = synchronize

    def note_start(self, is_on_device: bool) -> None:
        self._is_on_device = is_on_device
        self._thread, self._start = threading.get_ident(), clock.now()

    @property
    def is_bound_to_thread(self) -> bool:  # type: ignore[override]
        """Only our background thread must wait. Another may be starting the user's profiler."""
        me = threading.get_ident()
        is_ours = any(recorder.writer.thread == me for recorder in session.recorders.values())
        return self._is_on_device and is_ours and clock.now() - self._start < _LONGEST_NS

    def refusal(self) -> str | None:
        return self.reason

    def can_be_cut(self) -> bool:
        return not self._is_on_device

    def let_device_finish(self) -> None:
        """Call this before stopping. If the device hangs, only the training thread hangs too."""
        if not self._is_on_device:
            return
        done = threading.Event()

        def wait() -> None:
            with guarded():
                self.synchronize()
            done.set()

        if threading.get_ident() == self._thread:
            wait()
        else:
            _thread.start_new_thread(wait, ())
            done.wait(_PATIENCE_S)
