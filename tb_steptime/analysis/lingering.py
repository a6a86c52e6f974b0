"""What a GPU's profiler goes on costing after its first trace, since it stays attached."""

from __future__ import annotations

import polars as pl

from ..model import records
from ..store.run import Run, remembered

_FEWEST, _MOST = 3, 30  # steps on each side of the first trace
_PLAUSIBLE = 2.0  # a greater slowdown has another cause, and the findings should look for it


@remembered
def lingering(run: Run) -> pl.Series:
    """For each main step, the nanoseconds by which an earlier trace has slowed it.

    This is the rise from the warm steps just before the first trace to those just after it, if
    their middle halves do not overlap.
    """
    steps = run.main_steps
    cost = pl.lit(0)
    for process in run.main_processes:
        captures = records.select(process.records, records.Profiled)
        first = min((one.start for one in captures if one.lingers and one.start), default=None)
        if first is None:
            continue
        mine = pl.col("process") == process.index
        warm = steps.filter(mine, ~pl.col("warmup"), ~pl.col("traced"))
        before = warm.filter(pl.col("start") < first).tail(_MOST)
        if len(before) < _FEWEST:
            continue
        later = mine & (pl.col("start") > first) & (pl.col("model") == before["model"][-1])
        rise = _rise(before, warm.filter(later).head(_MOST))
        cost = pl.when(later & ~pl.col("warmup")).then(rise * pl.col("count")).otherwise(cost)
    return steps.with_columns(cost=cost.cast(pl.Int64))["cost"]


def _rise(before: pl.DataFrame, after: pl.DataFrame) -> int:
    if len(after) < _FEWEST:
        return 0
    each = (pl.col("duration") - pl.col("input")) / pl.col("count")
    was, high = before.select(each.median(), high=each.quantile(0.75)).row(0)
    now, low = after.select(each.median(), low=each.quantile(0.25)).row(0)
    return int(now - was) if high < low and now <= _PLAUSIBLE * was else 0
