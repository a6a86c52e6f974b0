"""Lets the sampler see short bursts of Python code, between steps or inside short steps.

A thread that wants the interpreter lock gets it when the next op releases it, or after the switch
interval of 5 ms. So Python code that runs for less than that before an op is never sampled. The
interval is shortened while such bursts matter, unless another thread of the script is busy.
"""

from __future__ import annotations

import sys
from threading import get_ident

from ...base import threads
from ..state import State

_USUAL_S, _SHORT_S = 0.005, 0.0002
_MATTERS = 0.15  # the share of the time outside steps that matters
_BRIEF_NS = 50_000_000  # in a shorter step or gap, the last 5 ms are a noticeable share
_IDLE = ("wait", "select", "_wait_for_tstate_lock")


class Switching:
    def __init__(self, state: State, now: int) -> None:
        self._state = state
        self._last = now, 0, 0
        self._is_short = False

    def update(self, now: int) -> None:
        state = self._state
        then, done, busy = self._last
        self._last = now, state.steps_done, state.busy - state.slow_fetch_ns
        outside = now - then - (self._last[2] - busy)
        brief = _BRIEF_NS * (state.steps_done - done)
        matters = now - then < brief or _MATTERS * (now - then) < outside < brief
        self._shorten(matters and _others_are_idle(state.thread))

    def stop(self) -> None:
        self._shorten(False)

    def _shorten(self, is_wanted: bool) -> None:
        """Shortens or restores the switch interval, unless the script has set its own."""
        expected = _SHORT_S if self._is_short else _USUAL_S
        if is_wanted != self._is_short and abs(sys.getswitchinterval() - expected) < 1e-5:
            self._is_short = is_wanted
            sys.setswitchinterval(_SHORT_S if is_wanted else _USUAL_S)


def _others_are_idle(training_thread: int) -> bool:
    return not any(
        frame.f_code.co_name not in _IDLE
        for thread, frame in threads.innermost_frames().items()
        if thread not in (training_thread, get_ident())
    )
