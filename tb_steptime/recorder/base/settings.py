"""What the user asked for, and how that reaches the processes of a recorded command."""

from __future__ import annotations

import os
from typing import NamedTuple

from .guard import guarded

VARIABLE = "TB_STEPTIME_RECORD"  # holds the settings as JSON
COMMAND_VARIABLE = "TB_STEPTIME_COMMAND"  # holds the pid of the command itself

_DEFAULT_BUDGET = 0.01


class Settings(NamedTuple):
    logdir: str
    budget: float  # the share of the run that tracing may cost
    trace_every: int | None
    memory: bool
    budget_is_explicit: bool = False
    source: bool = True
    directory: str = ""  # the working directory in which the run was started
    quiet: bool = True
    reader: str | None = None  # a Python that can read the log
    reader_path: str = ""  # its PYTHONPATH

    @property
    def folder(self) -> str:
        return os.path.join(self.logdir, "steptime")


def checked(
    logdir: str | os.PathLike[str],
    budget: float | str | None,
    trace_every: int | None,
    memory: bool,
    source: bool = True,
) -> Settings:
    """Raises ValueError, with a sentence for the user, if the arguments make no sense."""
    path = os.fspath(logdir)
    if not path or "://" in path:
        raise ValueError(f"the log directory must be a local path, not {path!r}")
    if trace_every is not None and trace_every < 1:
        raise ValueError(f"the number of steps between traces must be 1 or more, not {trace_every}")
    path = os.path.abspath(os.path.expanduser(path))
    share, here = _DEFAULT_BUDGET if budget is None else _share(budget), working_directory()
    return Settings(path, share, trace_every, memory, budget is not None, source, here)


def working_directory() -> str:
    with guarded(OSError):  # it has been removed
        return os.getcwd()
    return ""


def _share(budget: float | str) -> float:
    text = str(budget).strip()
    share = -1.0
    with guarded(ValueError):
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= share < 1:
        raise ValueError(f"the budget must be a share below 100%, such as 1% or 0.01, not {text!r}")
    return share
