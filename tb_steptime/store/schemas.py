"""The columns of a run's tables."""

from __future__ import annotations

import polars as pl

STEP_SCHEMA = pl.Schema(
    {
        "process": pl.UInt32(),
        "kind": pl.String(),
        "name": pl.String(),
        "number": pl.Int64(),  # of the first step in the row
        "count": pl.Int64(),  # a row stands for several where the log is not finer
        "start": pl.Int64(),
        "duration": pl.Int64(),  # of all the steps in the row
        "traced": pl.Boolean(),
        "warmup": pl.Boolean(),
    }
)
END = pl.col("start") + pl.col("duration")
"""Of a step."""
WINDOW_SCHEMA = pl.Schema(
    {
        "window": pl.UInt32(),
        "process": pl.UInt32(),
        "kind": pl.String(),
        "number": pl.Int64(),
        "start": pl.Int64(),
        "end": pl.Int64(),
        "basis": pl.String(),
        "input_after": pl.Int64(),
        "device_busy": pl.Int64(),
        "retraced": pl.String(),
        "warmup": pl.Boolean(),
    }
)
TOTAL_SCHEMA = pl.Schema(
    {
        "window": pl.UInt32(),
        "op": pl.UInt32(),
        "role": pl.UInt8(),
        "duration": pl.Int64(),
        "wall": pl.Float64(),
        "bytes": pl.Int64(),
        "count": pl.UInt32(),
    }
)
SPAN_SCHEMA = pl.Schema(
    {
        "id": pl.Int64(),
        "window": pl.UInt32(),
        "lane": pl.UInt32(),
        "op": pl.UInt32(),
        "role": pl.UInt8(),
        "depth": pl.UInt16(),
        "start": pl.Int64(),
        "duration": pl.Int64(),
        "count": pl.UInt32(),
    }
)
OP_SCHEMA = pl.Schema(
    {
        "name": pl.String(),
        "type": pl.String(),
        "layer": pl.String(),
        "phase": pl.UInt8(),
        "category": pl.String(),
        "class": pl.String(),
        "inferred": pl.Boolean(),
        "stage": pl.String(),
        "inputs": pl.String(),  # one on each line
        "shapes": pl.String(),
    }
)
