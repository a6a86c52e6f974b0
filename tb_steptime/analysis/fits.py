"""A row for each fit, and for each restart."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct

from ..model import records
from ..model.intervals import Ints, covered
from ..store.run import Process, Run, remembered
from .sizes import StepSize, step_size
from .steps import EACH, START_TO_START, intervals, save_intervals, spans_of

_EPOCHS_LISTED = 2000  # in a whole run


class EpochTime(Struct, frozen=True):
    number: int
    """From 1, as Keras prints it."""
    start: float
    end: float


class FitRow(Struct, frozen=True):
    number: int
    where: str | None
    model: str | None
    start: float
    end: float
    epochs: int | None
    steps: int
    traced: int
    median_s: float | None
    compile_s: float | None
    evaluation_s: float
    save_s: float
    batch_size: int | None
    examples_per_s: float | None
    epoch_times: list[EpochTime]


class RestartRow(Struct, frozen=True):
    start: float
    step: int
    downtime_s: float
    repeated_steps: int
    checkpoint: str | None


@remembered
def fit_rows(run: Run) -> list[FitRow]:
    """Returns a row for each fit. All are computed together: a script may call `fit` every step."""
    rows = [row for process in run.processes for row in _of_process(run, process)]
    return sorted(rows, key=lambda row: row.number)


def _of_process(run: Run, process: Process) -> Iterator[FitRow]:
    fits = [fit for fit in run.fits if fit.process == process.index]
    if not fits:
        return
    steps = run.all_steps.filter(process=process.index)
    windows = run.windows.filter(process=process.index, kind="train")
    traced = {fit: mine for (fit,), mine in windows.partition_by("fit", as_dict=True).items()}
    paces = {fit: rest for fit, *rest in _paces(steps).iter_rows()}
    bounds = intervals([(fit.start, fit.end - fit.start) for fit in fits])
    compiles = _compiling(process, steps)
    evaluated = steps.filter(pl.col("kind").is_in(["eval", "predict"]))
    evaluations = spans_of(evaluated)
    compile_s = covered(*bounds, *compiles) / 1e9
    both_s = covered(*bounds, *map(np.concatenate, zip(compiles, evaluations, strict=True))) / 1e9
    save_s = covered(*bounds, *save_intervals(run)) / 1e9
    epochs = records.select(process.records, records.Epoch)
    epoch_starts = [epoch.start for epoch in epochs]
    has_sizes = steps["examples"].sum() > 0
    listed = _EPOCHS_LISTED // len(run.fits)
    for at, fit in enumerate(fits):
        if fit.number not in paces:
            continue
        count, median, period = paces[fit.number]
        own = traced.get(fit.number)
        size = StepSize(fit.batch_size, fit.batch_size)
        if not fit.batch_size and (own is not None or has_sizes):
            trained = steps.filter(fit=fit.number, kind="train")
            size = step_size(run, trained, windows.clear() if own is None else own)
        mine = epochs[bisect_left(epoch_starts, fit.start) : bisect_left(epoch_starts, fit.end)]
        yield FitRow(
            number=fit.number,
            where=fit.where,
            model=fit.name,
            start=run.seconds(fit.start),
            end=run.seconds(fit.end),
            epochs=len(mine) or None,
            steps=count,
            traced=0 if own is None else int(own["count"].sum()),
            median_s=median / 1e9,
            compile_s=float(compile_s[at]) if process.basis == "recorded" else None,
            evaluation_s=float(both_s[at] - compile_s[at]),
            save_s=float(save_s[at]),
            batch_size=size.batch,
            examples_per_s=size.examples / period * 1e9 if size.examples and period else None,
            epoch_times=[_epoch(run, epoch) for epoch in mine[:listed]],
        )


def _paces(steps: pl.DataFrame) -> pl.DataFrame:
    """For each fit: the step count, the median step time, and the median start-to-start time."""

    def median(value: pl.Expr) -> pl.Expr:
        warm = ~pl.col("warmup")
        choices = (warm & ~pl.col("traced"), warm, pl.col("count") > 0)
        return pl.coalesce(value.filter(choice).median() for choice in choices)

    trained = steps.select("fit", "start", "duration", "count", "warmup", "traced")
    trained = trained.filter(steps["kind"] == "train")
    trained = trained.with_columns(period=START_TO_START.over("fit"))
    untraced = pl.when(~pl.col("traced").all()).then(median(pl.col("period")))
    return trained.group_by("fit").agg(pl.sum("count"), each=median(EACH), period=untraced)


def _compiling(process: Process, steps: pl.DataFrame) -> tuple[Ints, Ints]:
    """Returns the compile intervals: function tracing, and the extra time of warm-up calls."""
    usual = EACH.filter(~pl.col("warmup")).median().over("kind", "model") * pl.col("count")
    extra = (pl.col("duration") - usual.cast(pl.Int64)).clip(lower_bound=0)
    firsts = steps.with_columns(extra=extra).filter(
        "warmup", pl.col("kind").is_in(["train", "eval"])
    )
    traces = records.select(process.records, records.Compile)
    stretches = [(trace.start, trace.duration_ns) for trace in traces]
    return intervals([*firsts.select("start", "extra").drop_nulls().rows(), *stretches])


def _epoch(run: Run, epoch: records.Epoch) -> EpochTime:
    end = epoch.start + epoch.duration_ns
    return EpochTime(epoch.number + 1, run.seconds(epoch.start), run.seconds(end))


def logged_epochs(run: Run) -> list[EpochTime]:
    """The epochs of a run that was not recorded, estimated from Keras' summaries."""
    epochs = [one for process in run.processes for one in process.logged_epochs]
    return (
        [] if run.recorded else [_epoch(run, one) for one in sorted(epochs, key=lambda e: e.start)]
    )


def restart_rows(run: Run) -> list[RestartRow]:
    return [
        RestartRow(
            run.seconds(one.started),
            one.step,
            one.downtime / 1e9,
            one.repeated,
            one.checkpoint,
        )
        for one in run.restarts
    ]
