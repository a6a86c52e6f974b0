"""Where a training run's time went, and what to do about it.

The names in `__all__` are the whole public API; every submodule is private. Each is imported on
first use, so that this module is cheap and loads on Python 3.7, where only the recorder runs.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .analysis.findings import Finding as Finding
    from .errors import StepTimeError as StepTimeError
    from .merger.api import merge as merge
    from .merger.merging import MergeResult as MergeResult
    from .recorder import StepTimeCallback as StepTimeCallback
    from .recorder import StepTimeHook as StepTimeHook
    from .recorder import record as record
    from .recorder import span as span
    from .recorder import step as step
    from .runs import Run as Run
    from .runs import load as load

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
    if _HOMES[name] not in ("recorder", "errors") and sys.version_info < (3, 10):
        raise ImportError(f"tb_steptime.{name} needs Python 3.10; only the recorder runs here")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
