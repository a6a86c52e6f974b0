"""A row for each fit, and for each restart."""

from __future__ import annotations

from bisect import bisect_left
from typing import TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from ..model import records
from ..model.intervals import Ints, covered
from ..store.run import Fit, Run
from ..store.schemas import END
from .sizes import batch_size
from .steps import EACH, examples_per_s, intervals, quantile, save_intervals, steady

_EPOCHS_LISTED = 2000  # in a whole run

Timed = TypeVar("Timed", records.Epoch, records.Compile)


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


def fit_rows(run: Run) -> list[FitRow]:
    def compute() -> list[FitRow]:
        steps, windows = (
            frame.partition_by("process", "fit", as_dict=True)
            for frame in (run.all_steps, run.windows)
        )
        epochs = {p.index: records.select(p.records, records.Epoch) for p in run.processes}
        compiles = {p.index: records.select(p.records, records.Compile) for p in run.processes}
        listed = _EPOCHS_LISTED // max(len(run.fits), 1)
        return [
            _row(
                run,
                fit,
                steps[key],
                windows.get(key, run.windows.clear()).filter(kind="train"),
                _within(epochs[fit.process], fit),
                _within(compiles[fit.process], fit),
                listed,
            )
            for fit in run.fits
            if (key := (fit.process, fit.number)) in steps and "train" in steps[key]["kind"]
        ]

    return run.remember("fits", compute)


def _within(timed: list[Timed], fit: Fit) -> list[Timed]:
    first, last = (bisect_left(timed, at, key=lambda one: one.start) for at in (fit.start, fit.end))
    return timed[first:last]


def _row(
    run: Run,
    fit: Fit,
    steps: pl.DataFrame,
    windows: pl.DataFrame,
    epochs: list[records.Epoch],
    compiles: list[records.Compile],
    listed: int,
) -> FitRow:
    def seconds(start: Ints, end: Ints) -> float:
        return float(covered(np.array([fit.start]), np.array([fit.end]), start, end)[0]) / 1e9

    trained = steps.filter(kind="train")
    median = quantile(steady(trained), EACH, 0.5)
    # Compiling is the tracing of functions, and what a model's first calls take beyond the usual.
    usual = (EACH.filter(~pl.col("warmup")).median().over("kind") * pl.col("count")).cast(pl.Int64)
    extra = steps.with_columns(duration=(pl.col("duration") - usual).clip(lower_bound=0))
    firsts = extra.filter("warmup", pl.col("kind").is_in(["train", "eval"])).drop_nulls("duration")
    compiling = [*firsts.select("start", "duration").iter_rows()]
    compiling += [(record.start, record.duration_ns) for record in compiles]
    evaluated = steps.filter(pl.col("kind").is_in(["eval", "predict"]))
    start, end = evaluated["start"].to_numpy(), evaluated.select(END).to_series().to_numpy()
    compile_s = seconds(*intervals(compiling))
    both = seconds(*map(np.concatenate, zip((start, end), intervals(compiling), strict=True)))
    size = fit.batch_size or batch_size(run, windows)
    return FitRow(
        fit.number,
        fit.where,
        fit.name,
        run.seconds(fit.start),
        run.seconds(fit.end),
        len(epochs) or None,
        int(trained["count"].sum()),
        int(windows["count"].sum()),
        None if median is None else median / 1e9,
        compile_s if run.recorded else None,
        both - compile_s,
        seconds(*save_intervals(run)),
        size,
        examples_per_s(trained, size),
        [
            EpochTime(
                one.number + 1, run.seconds(one.start), run.seconds(one.start + one.duration_ns)
            )
            for one in epochs[:listed]
        ],
    )


def restart_rows(run: Run) -> list[RestartRow]:
    return [
        RestartRow(
            run.seconds(one.started),
            one.step,
            max(one.started - one.stopped, 0) / 1e9,
            one.repeated,
            one.checkpoint,
        )
        for one in run.restarts
    ]
