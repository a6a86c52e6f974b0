"""Several threads that train at once: which of them a recording follows."""

from __future__ import annotations

import os
import threading
import weakref

from .. import session
from ..base import clock, threads
from ..session import Notes, Recorder

_held = threading.local()


class _Token:
    """Lives as long as the thread that holds it."""


class _Lead(Notes):
    since = 0


def take_the_lead(recorder: Recorder) -> bool:
    """Makes the calling thread the training thread, unless another is still training."""
    state, lead = recorder.state, recorder.notes(_Lead)
    with state.lock:
        step, now = state.step, clock.now()
        trained_until = 0 if state.last_train_number is None else state.idle_since
        is_recent = now - max(lead.since, trained_until) < clock.SECOND
        is_taken = (is_recent or step is not None) and state.thread in threads.innermost_frames()
        if state.is_exclusive or is_taken or (step is not None and step.paused_at is None):
            return False
        state.end_paused()
        state.thread, lead.since = threading.get_ident(), now
        return True


def branch(shared: Recorder) -> Recorder:
    """Gives the calling thread a recording of its own, until it ends. A log holds only one."""
    with session.lock:
        own = Recorder(shared.settings, shared.parent, exclusive=True)
        session.set_recorders({**session.recorders, threading.get_ident(): own})
    pid, _held.token = os.getpid(), _Token()

    def close() -> None:
        if os.getpid() == pid:  # not when a forked child forgets the thread
            own.writer.close(clean=True, wanted=False)

    weakref.finalize(_held.token, close).atexit = False
    return own
