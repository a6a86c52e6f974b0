"""How long each step waited for input, extrapolated from the traced ones."""

from __future__ import annotations

import polars as pl

from ..model import records
from ..model.intervals import covered
from ..model.rows import ROW_OF_CATEGORY
from ..store.run import Run, remembered
from .layers import wall_of
from .selection import LENGTH, main_windows
from .steps import pass_starts, record_spans, spans_of


def is_input_timed(run: Run) -> bool:
    """Whether the recorder timed every fetch, which it can when all fetches run in Python."""
    return run.recorded and run.framework in ("torch", "jax")


def traced_waits(run: Run) -> pl.DataFrame:
    """The main processes' traced steps, with `wait`: the wall time spent only on input."""
    main = [process.index for process in run.main_processes]
    windows = main_windows(run).filter(
        pl.col("process").is_in(main), pl.col("kind") == (run.kind or "")
    )
    if not windows["warmup"].all():
        windows = windows.filter(~pl.col("warmup"))
    # The recorder times a fetch between steps itself; a plain log counts it into the step.
    after = pl.lit(0) if run.recorded else pl.col("input_after")
    wait = wall_of(run, windows, ROW_OF_CATEGORY["input"])
    return windows.with_columns(wait=wait + after, length=LENGTH + after)


def _filling(run: Run) -> pl.Series:
    """Returns the start times of the steps that begin a pass over a dataset and compile nothing."""
    firsts = run.steps[pass_starts(run, run.records(records.Iterator))]
    compiles = record_spans([*run.records(records.Compile), *run.records(records.ShapeCompile)])
    return firsts.filter(covered(*spans_of(firsts), *compiles) == 0)["start"]


@remembered
def step_waits(run: Run) -> pl.DataFrame:
    """The main steps, with `wait`.

    A step is assumed to wait for the same share of its time as the nearest traced step. The wait is
    capped at the step's duration minus the traced step's working time, so a wait that ends once a
    cache is full is not carried over to the fast steps that follow. The first step of a pass fills
    the pipeline's buffers and is rarely traced, so its wait is its time above the median.
    """
    if is_input_timed(run):
        return run.main_steps.with_columns(wait="input")
    traced = traced_waits(run).select(
        "start",
        "model",
        share=pl.col("wait") / pl.col("length").clip(lower_bound=1),
        work=(pl.col("length") - pl.col("wait")) / pl.col("count"),
        typical=pl.col("length"),
    )
    steps = run.main_steps.select("start", "model", "duration", "count", "warmup").join_asof(
        traced, on="start", by="model", strategy="nearest", check_sortedness=False
    )
    # Warm-up is long for other reasons.
    duration = (
        pl.when("warmup").then(pl.min_horizontal("duration", "typical")).otherwise("duration")
    )
    wait = pl.min_horizontal(
        pl.col("share") * duration, duration - pl.col("work") * pl.col("count")
    )
    usual = pl.col("duration").median().over("model")
    fills = pl.col("start").is_in(_filling(run).implode()) & ~pl.col("warmup")
    wait = pl.max_horizontal(wait, pl.when(fills).then(pl.col("duration") - usual))
    return run.main_steps.with_columns(steps.select(wait=wait.fill_null(0).clip(lower_bound=0)))
