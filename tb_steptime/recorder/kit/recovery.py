"""Puts the recorder in order after an exception of the script's has landed in its code.

Such an exception can cut any of our functions short. So nothing is undone piece by piece: whatever
the thread had under way (a step, a trace, a save) is dropped, and recording goes on with the next.
"""

from __future__ import annotations

import contextlib
from typing import Callable

from .. import session
from ..base import guard
from . import frames_like_importlib_bootstrap, owners

resets: list[Callable[[], None]] = []
"""The adapters' ways of forgetting what is under way on the calling thread."""


def after(error: BaseException) -> None:
    frames_like_importlib_bootstrap.interruptions += 1
    # Our finished frames may hold an open span or a running profile, for as long as the script
    # keeps the exception.
    for entry in guard.entries(error):
        if guard.is_recorders(entry.tb_frame) or entry.tb_frame.f_globals is vars(contextlib):
            with guard.guarded(RuntimeError):  # it is still running
                entry.tb_frame.clear()
    recover()


def recover() -> None:
    recorder = session.current()
    for reset in (owners.forget_owner, *resets, *([recorder.recover] if recorder else [])):
        with guard.guarded():
            reset()
