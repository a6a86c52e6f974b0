"""Scales a trace of a step's last micro-batch and its update to the whole step."""

from __future__ import annotations

import polars as pl

from ..model.ops import Phase
from ..model.roles import Role


def to_whole_steps(
    windows: pl.DataFrame, totals: pl.DataFrame, ops: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the windows and the totals, with each micro-batch counted like the traced one.

    The update counts once. So does communication, which is usually left to the last micro-batch.
    """
    if (windows["repeats"] == 1).all():
        return windows, totals
    facts = ops.select("phase", "category")[totals["op"]]
    is_once = (pl.col("phase") == Phase.OPTIMIZER) | (pl.col("category") == "communication")
    rows = totals.hstack(facts).join(windows["window", "repeats"], "window", maintain_order="left")
    rows = rows.with_columns(factor=pl.when(is_once).then(1.0).otherwise("repeats"))
    kernel_time = pl.col("duration") * (
        (pl.col("role") == Role.KERNEL) & (pl.col("category") == "compute")
    )
    sums = rows.group_by("window").agg(
        once=(pl.col("wall") * is_once).sum(),
        busier=((kernel_time * pl.col("factor")).sum() / kernel_time.sum()).fill_nan(1),
    )
    repeated = (pl.col("end") - pl.col("start") - pl.col("once").fill_null(0)).clip(lower_bound=0)
    windows = windows.join(sums, "window", "left", maintain_order="left").with_columns(
        untraced=((pl.col("repeats") - 1) * repeated).cast(pl.Int64),
        device_busy=(pl.col("device_busy") * pl.col("busier")).cast(pl.Int64),
    )
    scaled = rows.with_columns(
        (pl.col(name) * pl.col("factor")).round().cast(totals.schema[name])
        for name in ("duration", "wall", "bytes", "count")
    )
    return windows.drop("once", "busier"), scaled.select(totals.columns)
