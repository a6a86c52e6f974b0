"""The state of the whole process: the active recorder, TensorFlow's switches, the one warning."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from .core import Recorder

recorder: Recorder | None = None
versions: dict[str, str] = {}

# Filled in as TensorFlow is imported, since the recorder never imports it.
executing_eagerly: Callable[[], bool] = bool
default_graph: Callable[[], Any] = object
profiler_is_on: Callable[[], bool] = bool  # anyone's
profiler_span: Any = None  # TensorFlow 2's `Trace`
profiler_session: Any = None  # TensorFlow 2's `ProfilerSession`
profiler_server = False  # a remote capture may start at any moment

_warned = False


def warn(text: str) -> None:
    """Prints a process's first warning. All of them go to the log, if that can be written."""
    global _warned
    if recorder is not None:
        recorder.journal.write("notice", time=time.time_ns(), text=text)
    if not _warned:
        _warned = True
        with suppress(Exception):  # closed, or on the same full disk
            print(f"tb-steptime: {text}. Training goes on.", file=sys.stderr)


def describe(error: BaseException) -> str:
    """An error in one line."""
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:200]}" if lines else "")
