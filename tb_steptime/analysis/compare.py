"""Two runs side by side, with change told apart from noise.

Successive steps are not independent: a busy machine slows many in a row. So each run is cut into
blocks, and the interval reaches from the best case to the worst that their medians allow.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from ..model import units
from ..store.run import Run
from .budget import LABELS, budget
from .layers import per_step
from .selection import main_model, sample
from .steps import paced, steady

Verdict = Literal["slower", "faster", "same", "unknown", "added", "removed"]
Values = NDArray[np.float64]
_BLOCKS = 8
_BETWEEN_RUNS = 0.05  # what two runs of one script differ by, however steady each is
_FEW_STEPS = 0.25  # the same, for medians of a handful of steps


class Change(Struct, frozen=True):
    name: str
    base: float | None
    new: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Verdict = "unknown"


class BudgetChange(Struct, frozen=True):
    id: str
    label: str
    base_s: float
    new_s: float


class Comparison(Struct, frozen=True):
    base: str
    new: str
    summary: str
    step: Change
    budget: list[BudgetChange]
    layers: list[Change]


def compare(base: Run, new: Run) -> Comparison:
    between = all(paced(run)["period"].count() for run in (base, new))
    step = _change("step", _step_times(base, between), _step_times(new, between))
    budgets = [
        BudgetChange(part, label, budget(base).seconds(part), budget(new).seconds(part))
        for part, label in LABELS.items()
    ]
    before, after = _layer_times(base), _layer_times(new)
    layers = []
    for name in sorted(before.keys() | after.keys()):
        change = _change(
            name, before.get(name, np.zeros(0)), after.get(name, np.zeros(0)), mean=True
        )
        if before and after and (name not in before or name not in after):
            change = Change(
                name, change.base, change.new, verdict="added" if name in after else "removed"
            )
        layers.append(change)
    layers.sort(key=lambda change: -abs((change.new or 0) - (change.base or 0)))
    summary = _summary(step, between)
    if base.kind and new.kind and base.kind != new.kind:
        step = Change("step", step.base, step.new)
        summary = (
            f"The runs cannot be compared: one has {base.kind} steps, the other {new.kind} steps."
        )
    for run in (base, new):
        if choice := main_model(run)[1]:
            summary += f" {run.name}: {choice.strip()}"
    shown = [part for part in budgets if part.base_s or part.new_s]
    return Comparison(base.name, new.name, summary, step, shown, layers)


def _step_times(run: Run, between: bool) -> Values:
    """With the time between steps where both runs have it: a slow callback is a slowdown too."""
    model, _ = main_model(run)
    steps = steady(paced(run) if model is None else paced(run).filter(model=model))
    seconds = pl.col("period" if between else "duration") / pl.col("count") / 1e9
    return steps.select(seconds).to_series().drop_nulls().to_numpy()


def _layer_times(run: Run) -> dict[str, Values]:
    windows, counts = sample(run).windows["window", "count"]
    sums = per_step(run).filter(pl.col("window").is_in(windows.implode()))
    position = {window: index for index, window in enumerate(windows)}
    times: dict[str, Values] = {}
    for layer, window, ns in sums.select("layer", "window", "op").iter_rows():
        times.setdefault(layer, np.zeros(len(windows)))[position[window]] += (
            ns / 1000 / counts[position[window]]
        )
    return times


def _change(name: str, base: Values, new: Values, mean: bool = False) -> Change:
    """`mean` gives the centres that the layer table shows; the interval holds either."""
    centre = np.mean if mean else np.median
    before, after = (float(centre(values)) if len(values) else None for values in (base, new))
    if not before or after is None:
        return Change(name, before, after)
    change = after / before - 1
    if min(len(base), len(new)) < 2:
        return Change(name, before, after, change)
    (base_low, base_high), (new_low, new_high) = _range(base, before), _range(new, after)
    if not base_low:
        return Change(name, before, after, change)
    margin = 1 + (_BETWEEN_RUNS if min(len(base), len(new)) >= 2 * _BLOCKS else _FEW_STEPS)
    low, high = new_low / base_high / margin - 1, new_high / base_low * margin - 1
    verdict: Verdict = "slower" if low > 0 else "faster" if high < 0 else "same"
    return Change(name, before, after, change, low, high, verdict)


def _range(values: Values, centre: float) -> tuple[float, float]:
    """The medians of the blocks, less the slowest: one disturbance is not the run's doing."""
    medians = sorted(
        float(np.median(block)) for block in np.array_split(values, min(_BLOCKS, len(values)))
    )
    return min(medians[0], centre), max(medians[-2 if len(medians) == _BLOCKS else -1], centre)


def _summary(step: Change, between: bool) -> str:
    if step.base is None or step.new is None or step.change is None:
        return "The runs cannot be compared: one has no step times."
    what = "A step and the time until the next take" if between else "A step takes"
    text = (
        f"{what} {units.duration(step.new)} against {units.duration(step.base)} ({step.change:+.1%}"
    )
    if step.low is None or step.high is None:
        return f"{text}), but there are too few steps to tell that from noise."
    verdict = "within the noise" if step.verdict == "same" else step.verdict
    return f"{text}; {step.low:+.0%} to {step.high:+.0%} given the noise): {verdict}."
