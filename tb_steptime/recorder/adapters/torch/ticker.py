"""Runs a check on the main thread while a trace is open, also where the script calls no hook.

Only the thread that started Kineto can stop it. Python's pending calls reach that thread between
two bytecodes, as a signal would, but take no signal from the script.
"""

from __future__ import annotations

import _thread
import threading
import time
from typing import Callable

from ... import kit

_PERIOD_S = 0.005


class Ticker:
    """Must outlive its pending calls, so keep it for as long as the process runs."""

    def __init__(self, check: Callable[[], object]) -> None:
        self._check, self._is_pending = check, False

    def __bool__(self) -> bool:
        """Called through `PyObject_IsTrue`, since a `ctypes` callback would hide an exception."""
        try:
            self._check()
        finally:
            self._is_pending = False
        return False

    def run_while(self, goes_on: Callable[[], bool]) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            with kit.guarded(RuntimeError):  # no more threads
                _thread.start_new_thread(self._run, (goes_on,))

    def _run(self, goes_on: Callable[[], bool]) -> None:
        with kit.guarded():
            import ctypes

            api = ctypes.pythonapi
            self._is_pending = False
            while goes_on():
                time.sleep(_PERIOD_S)
                if goes_on() and not self._is_pending:
                    self._is_pending = True
                    api.Py_AddPendingCall(api.PyObject_IsTrue, ctypes.py_object(self))
