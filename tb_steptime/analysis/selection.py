"""Which traced steps an answer is about."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from ..model.steps import main_kind
from ..model.units import counted
from ..store.run import Run

LENGTH = pl.col("end") - pl.col("start")


class Stretch(NamedTuple):
    """Seconds since the start of the run; None leaves an end open."""

    start: float | None = None
    end: float | None = None

    def times(self, run: Run) -> tuple[int, int]:
        return (
            run.start if self.start is None else run.time(self.start),
            run.end if self.end is None else run.time(self.end),
        )


WHOLE = Stretch()


class Sample(NamedTuple):
    windows: pl.DataFrame
    """Traced steps of one kind."""
    note: str
    has_steps: bool = True
    """False if each is a whole capture that may hold any number of steps."""

    @property
    def kind(self) -> str | None:
        return self.windows["kind"][0] if len(self.windows) else None

    def totals(self, run: Run) -> pl.LazyFrame:
        return totals_of(run, self.windows)


def totals_of(run: Run, windows: pl.DataFrame) -> pl.LazyFrame:
    return run.totals.lazy().filter(pl.col("window").is_in(windows["window"].implode()))


def main_windows(run: Run) -> pl.DataFrame:
    """The traced steps of the main kind, or of the costliest where none of those was traced."""
    return run.remember("main windows", lambda: _of_one_kind(run, run.windows))


def _of_one_kind(run: Run, windows: pl.DataFrame) -> pl.DataFrame:
    cost = dict(windows.group_by("kind").agg(LENGTH.sum()).iter_rows())
    kind = run.kind if run.kind in cost else main_kind(cost)
    return windows.filter(pl.col("kind") == (kind or ""))


def sample(run: Run, stretch: Stretch = WHOLE) -> Sample:
    """The traced steps in a stretch, or the nearest one. Warm-up counts only alone."""
    if run.windows.is_empty():
        return Sample(run.windows, "No step was traced.")
    start, end = stretch.times(run)
    middle = pl.col("start") + LENGTH // 2
    windows = run.windows.filter(middle.is_between(start, end))
    if windows.is_empty():
        windows = run.windows.filter(pl.col("start") < end, pl.col("end") > start)
    if windows.is_empty():
        nearest = main_windows(run).sort((middle - (start + end) // 2).abs()).head(1)
        number = nearest["number"][0]
        return Sample(
            nearest, f"No traced step in the selection; this is the nearest, step {number}."
        )
    windows = _of_one_kind(run, windows)
    steady = windows.filter(~pl.col("warmup"))
    chosen = steady if len(steady) else windows
    kind, numbers = chosen["kind"][0], chosen["number"]
    note = f"Mean of {len(chosen):,} traced {kind} steps, {numbers.min()!s} to {numbers.max()!s}."
    if len(chosen) == 1:
        note = f"Traced {kind} step {numbers[0]}."
    if not len(steady):
        note += " Warm-up is included, as no other step was traced."
    elif left_out := len(windows) - len(steady):
        note += f" {counted(left_out, 'warm-up step')} left out."
    if "call" in chosen["basis"]:
        note += " The profile marks no steps, so they are inferred from a repeated function call."
    elif "capture" in chosen["basis"] and not _is_session(run):
        note += " The profile marks no steps, so a whole capture counts as one."
        return Sample(chosen, note, has_steps=False)
    return Sample(chosen, note)


def _is_session(run: Run) -> bool:
    return any(lane.device.startswith("/job:") for lane in run.spans.lanes)
