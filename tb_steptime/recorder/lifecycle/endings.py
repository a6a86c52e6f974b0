"""How a script under the `record` command ends, which Python does not tell an exit handler."""

from __future__ import annotations

import _sitebuiltins
import sys
import threading
from typing import NamedTuple

from .. import session
from ..base import clock, frames, guard
from ..kit import Call, Hooks, Recorder

_HOOKS = Hooks("failures that end the script", "steps")


class _Exit(NamedTuple):
    steps_done: int
    """If more follow, the script has caught the exit and gone on."""
    failure: BaseException | None
    where: str | None
    is_signalled: bool


_latest: _Exit | None = None
_noted: list[Recorder] = []


def watch() -> None:
    quitter = _sitebuiltins.Quitter  # the built-in `exit` and `quit`
    for owner, name, hook in (
        (sys, "exit", lambda call: _on_exit(call.argument(0, "status"))),
        (quitter, "__call__", lambda call: _on_exit(call.argument(1, "code"))),
        (threading, "excepthook", _on_threads_exception),
    ):
        if hasattr(owner, name):  # Python 3.7 has no `excepthook`
            setattr(owner, name, _HOOKS.wrap(getattr(owner, name), hook))


def _on_exit(status: object) -> None:
    """Some libraries catch the script's exception, and exit with a status instead."""
    global _latest
    recorder = session.current()
    if recorder is not None and threading.current_thread() is threading.main_thread():
        failure = None if status in (None, 0) else sys.exc_info()[1] or SystemExit()
        earlier = _latest if _latest and _latest.steps_done == recorder.state.steps_done else None
        if earlier and earlier.failure and type(failure) is SystemExit:
            return  # `multiprocessing` exits once more, when the exception is gone
        is_signalled = any(map(guard.is_a_handler, frames.outwards()))
        _latest = _Exit(recorder.state.steps_done, failure, frames.where(), is_signalled)


def _on_threads_exception(call: Call) -> None:
    global _latest
    recorder, error = session.current(), call.args[0].exc_value
    if (
        recorder is not None
        and recorder.state.is_training_thread()
        and not isinstance(error, SystemExit)
    ):
        _latest = _Exit(recorder.state.steps_done, error, None, False)


def note(recorder: Recorder) -> None:
    """Called as Python exits, perhaps more than once."""
    if recorder in _noted:
        return
    _noted.append(recorder)
    # `sys.last_value` is the exception that ended the script, except at an interactive prompt.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    if error is not None:
        recorder.note_crash(error, is_exiting=True)
    elif _latest is not None and _latest.steps_done == recorder.state.steps_done:
        if _latest.is_signalled:
            recorder.log.write("terminated", time=clock.now())
        elif _latest.failure is not None:
            recorder.note_crash(_latest.failure, _latest.where, is_exiting=True)
