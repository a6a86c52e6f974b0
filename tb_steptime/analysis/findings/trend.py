"""How step time moves over a run, seen through noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...store.run import Run
from ..steps import paced, steady

_BINS = 16
_FEWEST = 12  # rows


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
        """What the run would have saved at its early pace."""
        counts = np.array([self.steps["count"][rows].sum() for rows in self.bins])
        return max(float(((self.median - self.median[0]) * counts).sum()) / 1e9, 0)


def trend(run: Run) -> Trend | None:
    """Of the process with the most steps, since a restart begins afresh."""
    steps = steady(paced(run)).drop_nulls("period")
    if len(steps):
        steps = steps.filter(process=steps["process"].mode().sort()[0])
    if len(steps) < _FEWEST:
        return None
    each = steps.select(pl.col("period") / pl.col("count")).to_series().to_numpy()
    bins = np.array_split(np.arange(len(each)), min(_BINS, len(each) // 3))
    level, median = np.array([np.quantile(each[rows], [0.25, 0.5]) for rows in bins]).T
    return Trend(steps, bins, level, median)
