"""The columns of a run's tables."""

from __future__ import annotations

import polars as pl

STEP_SCHEMA = pl.Schema(
    {
        "process": pl.UInt32(),
        "kind": pl.String(),
        "name": pl.String(),
        "number": pl.Int64(),  # of the first step in the row
        "count": pl.Int64(),  # a row covers several steps if the log has no finer detail
        "start": pl.Int64(),
        "duration": pl.Int64(),  # of all the steps in the row
        "traced": pl.Boolean(),
        "warmup": pl.Boolean(),
        "program": pl.Int64(),  # the recorder's id for the program that the step ran, or 0
        "input": pl.Int64(),  # the part of the duration that was timed as a wait for input
        "examples": pl.UInt32(),  # in the model's input, or 0 if that was not seen
        "tokens": pl.UInt32(),  # the same, if the input is ids
        "batches": pl.UInt32(),  # the micro-batches that hold those examples
        "eval_mode": pl.Boolean(),  # a model that trains was put in eval mode for it
    }
)
"""A run's steps and traced steps also have these columns:

    fit    its number, or 0
    model  the same number for the fits that train one model the same way
    lost   a later attempt did it again
"""
UNRECORDED = {
    name: pl.lit(0).cast(STEP_SCHEMA[name])
    for name in ("program", "input", "examples", "tokens", "batches", "eval_mode")
}
"""The columns of a step that only the recorder can fill."""
END = pl.col("start") + pl.col("duration")
"""The end time of a step."""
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
        "marked": pl.Int64(),  # as `Window.marked`
        "warmup": pl.Boolean(),
        "count": pl.Int64(),  # the number of steps in it, with `steps_per_execution`
        "context": pl.UInt32(),  # an index into `Run.contexts`
        "batch_size": pl.Int64(),
        "begins_pass": pl.Boolean(),
        "repeats": pl.Float64(),  # the step's micro-batches for each one that was traced
        "untraced": pl.Int64(),  # the time that the others would have added to the trace
        "cut": pl.String(),  # the phase at which a trace ended early, to save memory
        "peak": pl.Int64(),  # as `Window.peak`
    }
)
FLOPS_SCHEMA = pl.Schema({"window": pl.UInt32(), "layer": pl.String(), "flops": pl.Float64()})
"""Forward FLOPs of one step, from the products in its log. Null where a size is unknown."""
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
        "flops": pl.Int64(),  # as `Op.flops`
        "kernel": pl.String(),
        "where": pl.String(),  # as `Op.where`, or null
    }
)
