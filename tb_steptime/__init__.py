"""Where a training run's time went, and what to do about it.

The names in `__all__` are the whole public API; every submodule is private. Each is imported on
first use, so that this module is cheap and loads on Python 3.7, where only the recorder runs.
"""

from __future__ import annotations

__version__ = "0.1.0"

_HOMES = {
    "Finding": "analysis.findings",
    "MergeResult": "merger.merging",
    "Run": "runs",
    "StepTimeCallback": "recorder",
    "StepTimeError": "errors",
    "StepTimeHook": "recorder",
    "load": "runs",
    "merge": "merger.api",
    "record": "recorder",
    "span": "recorder",
    "step": "recorder",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
