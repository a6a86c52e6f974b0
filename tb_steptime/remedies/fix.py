"""What a fix is, and what all frameworks' fixes share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..edits.script import Edit, differ
from ..store.run import Run

Try = Callable[[Run, str | None], Iterable[Edit]]
"""Gives edits for a finding at a line."""
Search = Callable[[Run], Iterable[Edit]]
"""Gives an edit for each value to try, if the run has enough to gain."""

_AIM = 0.05  # the target cost, as a share of the remaining time
STACKED = differ("only if the arrays of one list differ in dtype; NumPy then takes the widest")


class Fix(NamedTuple):
    advice: str = ""
    """Must make sense without the edit, which may be refused."""
    code: str | None = None
    edit: Edit | None = None
    subject: str | None = None
    where: str | None = None
    """What it changes, and at which line. The finding then names that line."""
    saves: float = 1
    """The share of the cost that it saves."""


class CallSite(NamedTuple):
    """A line that keeps calling `predict`, `evaluate` or `fit`."""

    method: str
    where: str | None
    calls: int
    setup_s: float
    work_s: float
    batches: int
    """The largest number of batches in one call."""
    takes_arrays: bool


def rarer_by(seconds: float, rest: float) -> int:
    """How many times less often to do something, for it to take little time: 2, 5, 10, 20, 50…"""
    factor = min(max(seconds / (_AIM * max(rest, 1e-3)), 2), 1000)
    unit: int = 10 ** math.floor(math.log10(factor))
    return next(step * unit for step in (1, 2, 5, 10) if step * unit >= factor)
