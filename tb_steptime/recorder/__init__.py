"""The recorder, which runs inside the user's training process.

It needs the standard library and the user's framework only, and runs on Python 3.7. The names in
`__all__` are its API; every submodule is private. `docs/log-format.md` says what it writes.

    launch, bootstrap/                   the `record` command, and its injection into another Python
    api, keras_callback, session_hook    recording from code
    adapters/                            what is observed in each framework
    lifecycle/                           starting and stopping; imports, forks and exits
    kit/                                 what adapters are built from
    session                              one recording
    timing/                              steps, waits, saves, tracing and the sampler
    log/                                 the records, and the bytes on disk
    base/                                the clock, stacks, and plain data about frameworks

Each imports only from those below it.
"""

from __future__ import annotations

from importlib import import_module

_HOMES = {
    "StepTimeCallback": "keras_callback",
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
