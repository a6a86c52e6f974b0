"""Starts and stops the one recorder of a process, and follows it through forks and exits."""

from __future__ import annotations

import atexit
import json
import os
from functools import lru_cache
from typing import Iterator

from . import hooks, process, runtime, settings
from .core import Recorder
from .patching import Call, ImportWatcher, observed
from .settings import Settings


@lru_cache(maxsize=None)
def install() -> None:
    """Hooks the frameworks, once and for good. Without a recorder, calls pass through."""
    ImportWatcher(hooks.INSTALLERS, _wake_for_framework).start()
    atexit.register(_close)
    os._exit = observed(os._exit, _on_abrupt_exit, "os._exit")  # how forked workers end
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def start(wanted: Settings) -> Recorder | None:
    """A new recorder for the caller to close, or None if one is at work already."""
    if runtime.recorder is not None:
        return None
    for name, value in wanted.environment.items():
        os.environ.setdefault(name, value)
    recorder = _activate(wanted, process.recorded_parent())
    recorder.wake()
    with recorder.own_work("setup"):
        install()
    return recorder


def start_from_environment() -> None:
    """Under the `record` command. A Python that never trains gets no file and no thread."""
    if settings.VARIABLE in os.environ and runtime.recorder is None:
        wanted = Settings(**json.loads(os.environ[settings.VARIABLE]))
        _activate(wanted, process.recorded_parent())
        install()


def _activate(wanted: Settings, parent: int | None) -> Recorder:
    runtime.recorder = recorder = Recorder(wanted, parent)
    for part in hooks.REPORTERS:
        recorder.part(part)
    return recorder


def _wake_for_framework() -> None:
    # A child that imports TensorFlow may only load data: it waits for its first step.
    if runtime.recorder is not None and runtime.recorder.parent is None:
        runtime.recorder.wake()


def _close(clean: bool = True) -> None:
    if runtime.recorder is not None:
        runtime.recorder.close(clean)


def _on_abrupt_exit(call: Call) -> Iterator[None]:
    _close(clean=call.argument(0, "status") == 0)
    yield


_inherited: list[Recorder] = []


def _after_fork() -> None:
    if runtime.recorder is not None:
        _inherited.append(runtime.recorder)  # freeing its profiler could wait on a lost thread
        _activate(runtime.recorder.settings, process.recorded_parent())
