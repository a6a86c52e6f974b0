"""Starts and stops the recordings of a process, and follows them through forks and exits."""

from __future__ import annotations

import atexit
import json
import os
import sys
import threading
from functools import partial
from typing import Callable, Sequence

from .. import session
from ..base import active, clock, frames, process, settings, termination
from ..base.settings import Settings
from ..kit import Adapter, Call, Hooks, Recorder, options, witness
from ..timing.sampling import inputs
from . import endings, farewell
from .importing import ImportWatcher

_EXITS = Hooks("the last steps before an abrupt exit", "steps")

_FATAL_SIGNALS = (2, 9, 15)  # SIGINT, SIGKILL and SIGTERM

_guests: list[int] = []  # the threads that have joined the whole process's recording from code
_inherited: list[Recorder] = []
_command: Recorder | None = None  # the one that `record` started


def install(adapters: Sequence[Adapter]) -> None:
    """Hooks the frameworks, once and permanently. Without a recording, calls pass through."""
    with session.lock:
        if active.frameworks:
            return
        active.frameworks = [adapter.framework for adapter in adapters]
        session.standing_notes = [options.Reporter, *(n for each in adapters for n in each.notes)]
        _find_program()  # a framework may be loaded already
        atexit.register(_at_exit)
        # The later an exit handler is registered, the earlier it runs: before the framework's own.
        ImportWatcher(adapters, _before_framework, partial(atexit.register, _note_ending)).start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
        for name, hook in _LEAVING.items():
            # Also patch the built-in module, under whose name the function is pickled.
            original = getattr(os, name)
            wrapper = _EXITS.wrap(original, hook)
            for module in (os, sys.modules[os.name]):
                if getattr(module, name) is original:
                    setattr(module, name, wrapper)


def start(
    adapters: Sequence[Adapter], wanted: Settings, whole: bool = False, exclusive: bool = False
) -> Callable[[], None]:
    """Starts or joins a recording for the calling thread, and returns a function that ends it.

    Args:
        whole: Other threads that ask for a recording join this one, if this is the main thread.
        exclusive: Other threads' steps are not recorded.
    """
    thread = threading.get_ident()
    install(adapters)
    with session.lock:
        shared = session.recorders.get(None)
        if thread in session.recorders:
            return _nothing
        if shared is not None and set(_guests) <= {thread}:
            _guests.append(thread)
            return partial(_leave, thread)
        # Two threads that train at once can't share a log, so the second gets a file of its own.
        wanted = wanted if shared is None else shared.settings
        needed = environment(adapters, wanted)
        process.export({name: needed[name] for name in needed if name not in os.environ})
        session.stop_all_tracing()  # another thread's profile would hold this thread's ops too
        whole = whole and not session.recorders and thread == threading.main_thread().ident
        recorder = _activate(wanted, None if whole else thread, exclusive)
    recorder.wake()
    return partial(recorder.writer.close, clean=True, wanted=True)


def start_from_environment(adapters: Sequence[Adapter]) -> None:
    """Starts recording under the `record` command. One that imports no framework leaves no file."""
    global _command
    if settings.VARIABLE in os.environ and not session.recorders:
        witness.start()
        install(adapters)
        process.claim_outermost()
        endings.watch()
        _command = _activate(Settings(**json.loads(os.environ[settings.VARIABLE])), None)
        _command.writer.doze()


def note_crash(error: BaseException) -> None:
    """Records a crash for a recording started from code.

    Under the `record` command this does nothing, since the script may still catch the exception.
    """
    recorder = session.current()
    if recorder is not None and recorder is not _command:
        recorder.note_crash(error)


def environment(adapters: Sequence[Adapter], wanted: Settings) -> dict[str, str]:
    return {k: v for each in adapters for k, v in each.framework.environment(wanted).items()}


def _activate(wanted: Settings, thread: int | None, exclusive: bool = False) -> Recorder:
    if not session.recorders:
        clock.reset()
    recorder = Recorder(wanted, process.recorded_parent(), exclusive)
    session.set_recorders({**session.recorders, thread: recorder})
    return recorder


def _nothing() -> None:
    pass


def _leave(thread: int) -> None:
    if thread in _guests:  # not after a fork
        _guests.remove(thread)


def _find_program() -> None:
    package = frames.adopt_program()
    if package:
        options.note_option("installed", package=package)


def _before_framework() -> None:
    _find_program()
    recorder = session.current()
    if recorder is not None and recorder.is_a_job:
        recorder.wake()
    elif recorder is not None:
        termination.prepare()


def _close_all(clean: bool = True) -> None:
    for recorder in session.recorders.values():
        recorder.writer.close(clean, wanted=recorder.is_wanted)
    witness.finish()


def _note_ending() -> None:
    if _command is not None and _command in session.recorders.values():
        endings.note(_command)


def _at_exit() -> None:
    _note_ending()
    _close_all()
    if _command is not None:
        known = ", ".join(name for each in active.frameworks for name in each.packages)
        woke = not _command.writer.is_dormant
        farewell.say(_command.settings, _command.start / clock.SECOND, woke, known)


def _on_exit(call: Call) -> None:
    is_clean, recorder = call.argument(0, "status") == 0, session.current()
    if recorder is not None and not is_clean:  # as a forked rank ends after its exception
        endings.note(recorder)
    _close_all(is_clean)


def _flush_all() -> None:
    for recorder in session.recorders.values():
        recorder.writer.flush_all(wanted=False)  # the next program may yet make the log directory


def _on_exec(call: Call) -> None:
    _flush_all()
    for recorder in session.recorders.values():
        recorder.writer.withdraw()
    inputs.stop_listening()


def _on_kill(call: Call) -> None:
    """Flushes first: a signal handler that has cleaned up often kills its own process again."""
    if call.args[:1] == (os.getpid(),) and call.args[1:] != (0,):
        _flush_all()
        if call.args[1] in _FATAL_SIGNALS:
            inputs.stop_listening()


# Forked workers end with `_exit`, and the other `exec` functions call these two.
_LEAVING = {"_exit": _on_exit, "execv": _on_exec, "execve": _on_exec, "kill": _on_kill}


def _before_fork() -> None:
    """Stops our thread.

    Python warns about a fork while other threads run, and ours may be a launcher's only other
    thread.
    """
    for recorder in session.recorders.values():
        recorder.writer.stop_dozing()


def _after_fork() -> None:
    recorder = session.current()
    _inherited.extend(session.recorders.values())  # freeing a profiler could wait on a lost thread
    session.lock = threading.RLock()
    session.set_recorders({})
    _guests.clear()
    termination.stop_watching()
    witness.start()
    for inherited in _inherited:
        inherited.writer.disown()
    if recorder is not None:
        _activate(recorder.settings, None)
