"""Writes the log when SIGTERM arrives, and then lets the signal kill the process as usual.

A Python handler would change the run in two ways, and both are prevented here. First, libraries
check whether SIGTERM has a handler, so ours compares equal to SIG_DFL. Second, a handler runs only
once the main thread is back in Python, which may be never. So the kernel is told to reset the
handler on delivery (SA_RESETHAND): the background thread notices the reset, and a second signal
kills at once. This needs `sigaction`, whose struct layout is known here only for Linux; elsewhere
SIGTERM is left alone.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys
import time
from functools import lru_cache
from typing import Any, Callable

from .guard import guarded

_MACHINES = ("x86_64", "aarch64", "ppc64le")
_SA_RESETHAND = 0x80000000
_PATIENCE_S = 2  # how long to wait for an unresponsive disk

_ours: Any = None  # the `sigaction` struct that installs our handler
_is_watching = False
_last_words: Callable[[], object] = bool
_is_writing_here: Callable[[], bool] = bool


class _Handler(int):
    """Compares equal to SIG_DFL, so that `signal.getsignal` reports the default."""

    def __call__(self, number: int, frame: object) -> None:
        # If this thread was interrupted in a flush, the background thread takes over after it.
        if not _is_writing_here():
            _die()


_HANDLER = _Handler(0)


@lru_cache(maxsize=None)
def _system() -> tuple[Any, Any]:
    import ctypes

    class Action(ctypes.Structure):
        _fields_ = (
            ("handler", ctypes.c_size_t),
            ("mask", ctypes.c_byte * 128),
            ("flags", ctypes.c_uint),
            ("restorer", ctypes.c_size_t),
        )

    sigaction = ctypes.PyDLL(None).sigaction
    sigaction.argtypes = ctypes.c_int, ctypes.POINTER(Action), ctypes.POINTER(Action)
    return sigaction, Action


def _action(new: Any = None) -> Any:
    """Sets the action for SIGTERM if one is given, and returns the one before."""
    sigaction, blank = _system()
    old = blank()
    sigaction(_signal.SIGTERM, new, old)
    return old


def _set_default() -> None:
    _action(_system()[1]())


def prepare() -> None:
    """Registers the handler with Python (possible only on the main thread), but not the kernel."""
    global _ours
    # A container's first process doesn't die of SIGTERM.
    if sys.platform != "linux" or os.uname().machine not in _MACHINES or os.getpid() == 1:
        return
    with guarded(ImportError, OSError, AttributeError, ValueError):  # no ctypes; another thread
        untouched = _signal.getsignal(_signal.SIGTERM) == 0 and not _action().handler
        if untouched and sys.maxsize > 1 << 32:
            _signal.signal(_signal.SIGTERM, _HANDLER)
            _ours = _action()
            _ours.flags |= _SA_RESETHAND
            _set_default()


def _is_ours_in_python() -> bool:
    return _ours is not None and _signal.getsignal(_signal.SIGTERM) is _HANDLER


def watch(last_words: Callable[[], None], is_writing_here: Callable[[], bool]) -> None:
    global _is_watching, _last_words, _is_writing_here
    _last_words, _is_writing_here = last_words, is_writing_here
    prepare()
    if _is_ours_in_python() and not _action().handler:
        _action(_ours)
        _is_watching = True


def stop_watching() -> None:
    global _is_watching
    poll()
    if _is_watching and _is_ours_in_python() and _action().handler == _ours.handler:
        _set_default()
    _is_watching = False


def poll() -> None:
    """Checks for a delivered SIGTERM, which leaves the default handler set with our flag."""
    if _is_watching:
        action = _action()
        if not action.handler and action.flags & _SA_RESETHAND and _is_ours_in_python():
            _die()


def _die() -> None:
    global _is_watching
    _is_watching = False
    try:
        _thread.start_new_thread(_kill, (_PATIENCE_S,))
        _last_words()
    finally:
        _kill(0)


def _kill(delay_s: float) -> None:
    time.sleep(delay_s)
    _set_default()
    _send(os.getpid(), _signal.SIGTERM)


_send = os.kill  # the original, before it is hooked
