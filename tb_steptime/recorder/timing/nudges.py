"""Lets the background thread run while native code, such as a regex, keeps the interpreter lock.

Such code looks for signals, and a handler that does nothing is enough for Python to hand the lock
over. The timer counts the main thread's CPU time, so it never cuts a sleep short, and does not run
while the process is suspended. The background thread keeps putting it off. Only Linux has it.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
import time
from typing import Any

from ..base.guard import guarded

_AFTER_S, _EVERY_NS = 2, 10_000_000
_SIGEV_THREAD_ID = 4


def _nudged(number: int, frame: object) -> None:
    pass


class Nudges:
    def __init__(self) -> None:
        self._timer: Any = None

    def start(self) -> None:
        """It takes SIGURG, which is ignored by default, unless the script has a use for that."""
        if sys.platform != "linux" or sys.maxsize < 1 << 32:
            return
        with guarded(ImportError, OSError, AttributeError, ValueError):  # as on another thread
            import ctypes

            if _signal.getsignal(_signal.SIGURG) not in (_signal.SIG_DFL, _nudged):
                return
            self._system, timer = ctypes.PyDLL("librt.so.1"), ctypes.c_void_p()
            _signal.signal(_signal.SIGURG, _nudged)
            _signal.siginterrupt(_signal.SIGURG, False)
            event = (ctypes.c_int * 16)(0, 0, _signal.SIGURG, _SIGEV_THREAD_ID, os.getpid())
            self._times = (ctypes.c_long * 4)(0, _EVERY_NS, _AFTER_S, 0)
            if not self._system.timer_create(
                time.CLOCK_THREAD_CPUTIME_ID, event, ctypes.byref(timer)
            ):
                self._timer = timer
                self.put_off()

    def put_off(self) -> None:
        timer = self._timer
        if timer is not None and _signal.getsignal(_signal.SIGURG) is _nudged:
            self._system.timer_settime(timer, 0, self._times, None)
        else:
            self.stop()

    def stop(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            self._system.timer_delete(timer)

    def forget(self) -> None:
        """After a fork, which passes on no timer."""
        self._timer = None
