"""Moments in which the process was held up inside a traced step. They are no op's own time."""

from __future__ import annotations

import polars as pl

from ..model.roles import Role
from ..model.rows import PAUSE
from ..store.run import Run

_LONGER, _LEAST_NS = 1.5, 1_000_000
# Ops differ from step to step anyway. A pause is at least this long, or this share of a step.
_LONG_NS, _SHARE = 10_000_000, 0.25


def find_pauses(run: Run, totals: pl.LazyFrame, lengths: pl.Series) -> pl.DataFrame:
    """The excess `duration` and `wall` of an op that took far longer in one step than in any other.

    A wait for input or for another rank is uneven by nature, so it is never a pause.
    `lengths` are those of the traced steps.
    """
    steps = len(lengths)
    least = max(min(_LONG_NS, _SHARE * min(lengths, default=0)), _LEAST_NS)
    op, wall, count = pl.col("op"), pl.col("wall"), pl.col("count")
    is_work = run.ops["category"].is_in(["compute", "copy"])
    rows = totals.filter(pl.col("role") != Role.LAUNCH, pl.lit(is_work).gather(op), steps > 1)
    # Only the long stretches without an op are spans, so a step without such a span counts too.
    is_gap = pl.lit(run.ops["type"] == PAUSE).gather(op)
    suspects = rows.filter(wall > least).select("op", "role").unique()
    rows = rows.join(suspects, on=["op", "role"], how="semi").with_columns(
        each=wall / pl.when(is_gap).then(1).otherwise(count.clip(lower_bound=1)), is_gap=is_gap
    )
    each = pl.col("each")
    found = rows.group_by("op", "role").agg(
        pl.col("window", "duration", "wall", "is_gap").get(each.arg_max()),
        longest=each.max(),
        second=each.sort(descending=True).slice(1, 1).sum(),
        others=each.sum() - each.max(),
        seen=pl.len(),
    )
    others = pl.when("is_gap").then(steps - 1).otherwise(pl.col("seen") - 1)
    excess = 1 - pl.col("others") / others / pl.col("longest")
    return (
        found.filter(others > 0, pl.col("longest") > _LONGER * pl.col("second"))
        .select("window", "op", "role", (pl.col("duration") * excess).cast(pl.Int64), wall * excess)
        .filter(wall > least)
        .collect()
    )
