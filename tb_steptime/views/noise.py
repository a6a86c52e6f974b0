"""Estimating the noise between two runs of a script from the variation within each run.

Step times vary in two ways. Step-to-step scatter averages out. The machine's speed drifts over many
steps, and may differ between runs too, so that part hardly shrinks with more steps.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
_BLOCKS = 16
_BETWEEN_RUNS = 0.02  # the relative noise between two runs, however steady each is
_FEW_STEPS = 0.25  # the same, for a handful of steps
_SIGMAS = 2
_MOST_DRIFT = 0.2  # a larger change of speed is caused by the script
_BUSIEST = 2.5  # how many times slower a busy machine makes steps, at worst


class Noise(NamedTuple):
    variance: float
    """The variance of the logarithm of the run's step time."""
    disturbed: float
    """How much one period of load on the machine may have added to the mean."""
    steps: int


def noise(values: Values) -> Noise:
    logs = np.log(np.maximum(values, 1e-12))
    if len(values) < 2 * _BLOCKS:
        return Noise(_spread(logs) ** 2 / max(len(values), 1), 0, len(values))
    blocks = np.array_split(logs, min(_BLOCKS, len(values) // 4))
    levels = np.array([np.median(block) for block in blocks])
    scatter = _spread(np.diff(logs)) ** 2 / 2
    drift = max(_spread(levels) ** 2 - math.pi / 2 * scatter / len(blocks[0]), 0)
    usual = float(np.exp(np.median(levels)))
    excess = np.clip(np.exp(levels) - usual, 0, (_BUSIEST - 1) * usual)
    worst = np.convolve(excess, np.ones(3 * len(blocks) // _BLOCKS), "valid").max()
    return Noise(
        scatter / len(values) + min(drift, _MOST_DRIFT**2) / 2,
        float(worst) / len(blocks),
        len(values),
    )


def _spread(values: Values) -> float:
    """A standard deviation that is robust to stalls, from the median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if len(values) else 0


def interval(
    before: float, after: float, base: Noise, new: Noise, of_means: bool
) -> tuple[float, float]:
    """Returns the lower and upper bound of the relative change."""
    floor = _BETWEEN_RUNS if min(base.steps, new.steps) >= _BLOCKS else _FEW_STEPS
    margin = (1 + floor) * math.exp(
        min(_SIGMAS * math.sqrt(base.variance + new.variance), math.log(2))
    )
    calm_before, calm_after = (
        max(value - one.disturbed * of_means, value / _BUSIEST)
        for value, one in ((before, base), (after, new))
    )
    return calm_after / before / margin - 1, after / calm_before * margin - 1
