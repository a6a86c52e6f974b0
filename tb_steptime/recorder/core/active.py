"""Process-wide state: the recordings, the adapters, the backend and the warnings."""

from __future__ import annotations

import sys
import threading
from threading import get_ident
from typing import TYPE_CHECKING, Callable, Sequence

from ... import redaction
from .adapter import Adapter, Backend
from .guard import guarded

if TYPE_CHECKING:
    from .recorder import Recorder
    from .steps import Step

_MOST_CHARACTERS = 4000

adapters: Sequence[Adapter] = ()
backend = Backend()
backends: dict[str, Backend] = {}
versions: dict[str, str] = {}
gaps: list[tuple[str, str]] = []
"""What cannot be recorded in this process, as (topic in the report, message)."""
recorders: dict[int | None, Recorder] = {}
"""Keyed by the starting thread, or None for a process-wide recording. Replaced, never mutated."""

lock = threading.RLock()
"""Held while recordings start and stop."""

_first: Recorder | None = None
_warned = False


def current() -> Recorder | None:
    """The calling thread's own recording, or else the oldest, which serves all other threads."""
    return recorders.get(get_ident(), _first)


def set_recorders(by_thread: dict[int | None, Recorder]) -> None:
    global recorders, _first
    recorders, _first = by_thread, next(iter(by_thread.values()), None)


def forget(is_closed: Callable[[Recorder], bool]) -> None:
    with lock:
        set_recorders({key: each for key, each in recorders.items() if not is_closed(each)})


def step_in_parts() -> Step | None:
    """The calling thread's open step, if it is made of parts (see `Step.enter_part`)."""
    recorder = current()
    step = recorder and recorder.open_step()
    return step if step and step.in_parts else None


def traced_step() -> Step | None:
    """The step that is being traced, if any. Also works on a replica's thread."""
    recorder = current()
    return recorder.traced_step() if recorder else None


def stop_all_tracing() -> None:
    for recorder in recorders.values():
        recorder.stop_tracing()


def get_backend() -> Backend:
    return backend


def add_backend(imported: Backend) -> None:
    """Registers a backend.

    The first one is the default, which is only a guess: a script may import a framework just to
    load data or write logs.
    """
    global backend
    backends[imported.name] = imported
    if not backend.name:
        backend = imported


def use_backend(name: str) -> None:
    """Selects the backend that runs the model."""
    global backend
    backend = backends.get(name, backend)


def say(text: str, always: bool = False) -> None:
    """Prints a warning, but as a rule only the first in each process. The log has them all."""
    global _warned
    if always or not _warned:
        _warned = True
        with guarded():  # stderr is closed, or on the same full disk
            print(f"tb-steptime: {text}. Training goes on.", file=sys.stderr)


def cannot_record(topic: str, text: str, aloud: bool = True) -> None:
    """Makes the report say what is missing, under a topic: steps, layers, saves or pipeline."""
    if (topic, text) not in gaps:
        gaps.append((topic, text))
    if aloud:
        say(text)


def describe(error: BaseException) -> str:
    """An error's type, and as much more as cannot be a secret."""
    text = type(error).__name__
    with guarded():
        text = f"{text}: {str(error)[:_MOST_CHARACTERS]}"
    return redaction.error(text)
