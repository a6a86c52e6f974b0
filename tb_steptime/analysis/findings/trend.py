"""How step time changes over a run, with noise filtered out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...store.run import Run, remembered
from ..steps import paced, steady

_BINS = 16
_FEWEST = 12  # rows
_COLUMNS = ("process", "model", "number", "count", "start", "period")


class Trend(NamedTuple):
    """Nanoseconds from step to step, in bins of equally many rows."""

    steps: pl.DataFrame
    bins: list[NDArray[np.intp]]
    level: NDArray[np.float64]
    """The lower quartile of each bin. Noise only ever adds time."""
    median: NDArray[np.float64]

    @property
    def early(self) -> float:
        return float(self.level[: max(len(self.level) // 8, 1)].min())

    @property
    def late(self) -> float:
        return float(self.level[-max(len(self.level) // 8, 2) :].min())

    @property
    def lost_s(self) -> float:
        """The seconds that the run would have saved by keeping its early step time."""
        counts = np.array([self.steps["count"][rows].sum() for rows in self.bins])
        return max(float(((self.median - self.median[0]) * counts).sum()) / 1e9, 0)


@remembered
def trend(run: Run) -> Trend | None:
    """The worst trend of any one model and process, since a new model or a restart resets it."""
    steps = steady(paced(run).select(*_COLUMNS, "warmup", "traced"))
    parts = steps.select(_COLUMNS).drop_nulls("period").partition_by("process", "model")
    trends = [_trend(steps) for steps in parts if len(steps) >= _FEWEST]
    return max(trends, key=lambda one: (one.lost_s, len(one.steps)), default=None)


def _trend(steps: pl.DataFrame) -> Trend:
    each = steps.select(pl.col("period") / pl.col("count")).to_series().to_numpy()
    bins = np.array_split(np.arange(len(each)), min(_BINS, len(each) // 3))
    level, median = np.array([np.quantile(each[rows], [0.25, 0.5]) for rows in bins]).T
    return Trend(steps, bins, level, median)
