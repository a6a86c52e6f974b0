"""The ledger by the user's lines.

Steps, saves and the gaps between them are timed exactly. Samples only split each of these times
among lines, so the total equals the wall clock.
"""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from ..analysis.selection import WHOLE, Stretch
from ..model import records
from ..model.intervals import Spans
from ..store.run import Run
from .budget import selected
from .build import ledger


class Spent(NamedTuple):
    seconds: float
    during: str
    """A step's kind, "save", "recorder" or "gap"."""
    where: str | None = None
    function: str | None = None
    activity: str = "unsampled"
    call: str | None = None
    callback: str | None = None
    loop: str | None = None
    detail: str | None = None
    stack: str | None = None
    is_in_fit: bool = False
    """Whether the line is a call of a library's training loop."""


def has_lines(run: Run) -> bool:
    return bool(run.records(records.Lines))


def line_texts(run: Run) -> dict[str, str]:
    return {k: v for source in run.records(records.Source) for k, v in source.lines.items()}


def spent(run: Run, stretch: Stretch = WHOLE) -> list[Spent]:
    return spent_in(run, selected(run, stretch))


def spent_in(run: Run, chosen: Spans) -> list[Spent]:
    """Covers only recorded processes."""
    return by_line(ledger(run).within(chosen).drop_nulls("during"))


def by_line(rows: pl.DataFrame) -> list[Spent]:
    """Adds up rows of the ledger by line and activity. The largest comes first."""
    sums = rows.group_by(Spent._fields[1:], maintain_order=True).agg(pl.sum("seconds"))
    sums = sums.filter(pl.col("seconds") > 1e-9).sort(-pl.col("seconds"), maintain_order=True)
    return [Spent(*row) for row in sums.select(Spent._fields).iter_rows()]
