"""What a fix is, and what all frameworks' fixes share."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...edits.script import Edit, differ
from ...model import records
from ...store.run import Run

_AIM = 0.05  # the target cost, as a share of the remaining time
STACKED = differ("only if the arrays of one list differ in dtype; NumPy then takes the widest")


class Fix(NamedTuple):
    advice: str = ""
    """Must make sense without the edit, which may be refused."""
    code: str | None = None
    edit: Edit | None = None
    subject: str | None = None
    where: str | None = None
    """What it changes and at which line, for a rule that leaves those to the fix."""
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


def options(run: Run, name: str) -> list[records.Option]:
    return [
        option for option in run.records(records.Option) if option.name == name and option.where
    ]


def facts(run: Run, name: str, *subjects: str | None) -> dict[str, records.Plain] | None:
    """What the recorder found, about `subjects` if given. None if it didn't look at them all."""
    found = [one.values for one in run.records(records.Option) if one.name == name]
    found = [values for values in found if not subjects or values.get("of") in subjects]
    if not found or set(subjects) - {values.get("of") for values in found}:
        return None
    return {key: value for values in reversed(found) for key, value in values.items() if value}


def lines_of(chosen: list[records.Option]) -> list[str | None]:
    return list(dict.fromkeys(option.where for option in chosen))


def number(value: object, default: int) -> int:
    """Only a whole number from a log may go into the user's code."""
    return value if type(value) is int and value > 0 else default
