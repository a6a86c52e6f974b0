"""Where a training run's time went, and what to do about it.

The names in `__all__` are the whole public API; every submodule is private. Each is imported on
first use, so that this module is cheap and loads on Python 3.7, where only the recorder runs.
"""

from __future__ import annotations

import sys
from importlib import import_module, util
from typing import TYPE_CHECKING

from . import old_python
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .diagnosis import Finding as Finding
    from .errors import StepTimeError as StepTimeError
    from .merger.api import merge as merge
    from .merger.merging import MergeResult as MergeResult
    from .recorder.api import record as record
    from .recorder.api import span as span
    from .recorder.api import step as step
    from .recorder.keras_callback import StepTimeCallback as StepTimeCallback
    from .recorder.session_hook import StepTimeHook as StepTimeHook
    from .runs import Run as Run
    from .runs import load as load

_HOMES = {
    "Finding": "diagnosis",
    "MergeResult": "merger.merging",
    "Run": "runs",
    "StepTimeCallback": "recorder.keras_callback",
    "StepTimeError": "errors",
    "StepTimeHook": "recorder.session_hook",
    "load": "runs",
    "merge": "merger.api",
    "record": "recorder.api",
    "span": "recorder.api",
    "step": "recorder.api",
}

_EVERYWHERE = [name for name, home in _HOMES.items() if home.startswith(("recorder", "errors"))]


def _can_read() -> bool:
    """Whether logs can be read here. `record` also loads this package without its dependencies."""
    needed = ("msgspec", "polars")
    return not old_python.IS_OLD and all(n in sys.modules or util.find_spec(n) for n in needed)


# Where only the recorder runs, `import *` gives the names that work.
__all__ = [*_HOMES] if _can_read() else _EVERYWHERE


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _EVERYWHERE and old_python.IS_OLD:
        raise ImportError(old_python.advice(f"tb_steptime.{name}", "the code that uses it"))
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
