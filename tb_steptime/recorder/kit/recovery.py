"""Puts the recorder in order after a hook has failed, or the script's exception has landed in it.

The latter can cut any of our functions short. So nothing is undone piece by piece: whatever
the thread had under way (a step, a trace, a save) is dropped, and recording goes on with the next.
"""

from __future__ import annotations

import contextlib
from types import TracebackType
from typing import Callable, Generator

from .. import session
from ..base import active, guard
from . import owners

resets: list[Callable[[], None]] = []
"""The adapters' ways of forgetting what is under way on the calling thread."""
interruptions = 0
"""How many of the script's exceptions have landed in the recorder's code."""


def after(error: BaseException) -> None:
    global interruptions
    interruptions += 1
    for entry in guard.entries(error):
        # A signal can land on a jump that has no line. A framework that copies tracebacks would
        # raise a `TypeError` in place of the script's exception.
        inner = entry.tb_next
        if inner is not None and inner.tb_lineno is None:
            frame = inner.tb_frame
            line = frame.f_code.co_firstlineno
            entry.tb_next = TracebackType(inner.tb_next, frame, inner.tb_lasti, line)
        # Our finished frames may hold an open span or a running profile, for as long as the script
        # keeps the exception.
        if guard.is_recorders(entry.tb_frame) or entry.tb_frame.f_globals is vars(contextlib):
            with guard.guarded(RuntimeError):  # it is still running
                entry.tb_frame.clear()
    recover()


def recover() -> None:
    recorder = session.current()
    for reset in (owners.forget_owner, *resets, *([recorder.recover] if recorder else [])):
        with guard.guarded():
            reset()


class Fuse:
    """Turns a group of hooks off for good when one of them fails.

    Args:
        what: What they record, as a plural for messages: "waits for a dataset".
        topic: The topic under which the report says that these records are missing.
        on_failure: Closes whatever one hook has left open for another to close. It also runs after
            an exception of the script's has cut any hook short, and may run several times.
    """

    def __init__(self, what: str, topic: str, on_failure: Callable[[], None] | None = None) -> None:
        self._what, self._topic, self._on_failure = what, topic, on_failure
        self.blown = False
        if on_failure is not None:
            resets.append(on_failure)

    def caught(self, error: BaseException, running: Generator[None, None, None] | None) -> bool:
        """Deals with what a hook raised. Returns true if it is the script's, to be raised again."""
        if not guard.is_the_scripts(error):
            self.blow(error)
            return False
        if running is not None:
            with guard.guarded():
                running.close()
        after(error)
        return True

    def blow(self, error: BaseException) -> None:
        self.blown = True
        text = f"{self._what} are no longer recorded ({active.describe(error)})"
        active.cannot_record(self._topic, text)
        if self._on_failure is not None:
            with guard.guarded():
                self._on_failure()
