"""The recorder, which runs inside the user's training process.

It needs the standard library and the user's framework only, and runs on Python 3.7. The names in
`__all__` are its API; every submodule is private. `docs/log-format.md` says what it writes.

    launch, bootstrap/   the `record` command, and how it gets into another interpreter
    api, session_hook    the same from code
    lifecycle            starting, stopping, forking and exiting
    hooks/               what is observed in each framework, by way of `patching`
    core                 the one `Recorder` that all hooks report to
    schedule, capture    when to trace a step, and doing so with TensorFlow 2's profiler
    sampler, frames      where Python is between steps
    journal, event_file  the queue of records, and the bytes on disk
"""

from __future__ import annotations

from importlib import import_module

_HOMES = {
    "StepTimeCallback": "api",
    "StepTimeHook": "session_hook",
    "record": "api",
    "span": "api",
    "step": "api",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
