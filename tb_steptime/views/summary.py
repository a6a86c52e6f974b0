"""The time budget and the step statistics of a selection."""

from __future__ import annotations

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ..analysis.selection import LENGTH, WHOLE, Stretch, steps_in, steps_touching, windows_in
from ..analysis.steps import EACH, StepStats, examples_per_s, quantile, stats, steady
from ..ledger.budget import Budget, budget
from ..model.steps import main_kind
from ..store.run import Run


class Summary(Struct, frozen=True):
    budget: Budget
    steps: StepStats
    first: int | None
    last: int | None
    """The lowest and highest step number, of the kind in `steps`."""
    traces: int
    """How many traced steps of any kind a download would contain."""


def summary(run: Run, stretch: Stretch = WHOLE) -> Summary:
    windows = windows_in(run, stretch)
    steps = _selected_steps(run, stretch, windows)
    cost = dict(steps.group_by("kind").agg(pl.sum("duration")).iter_rows())
    kind = run.kind if run.kind in cost else main_kind(cost)
    main = steps.filter(pl.col("kind") == (kind or ""))
    first, last = main.select(
        first=pl.min("number"), last=(pl.col("number") + pl.col("count") - 1).max()
    ).row(0)
    found = stats(run)
    if stretch != WHOLE:
        median, p95 = (quantile(steady(main), EACH, share) for share in (0.5, 0.95))
        is_one_model = kind == run.kind and main["model"].n_unique() == 1
        sizes = {fit.batch_size for fit in run.fits if fit.number in main["fit"]} - {None}
        size = (sizes.pop() if len(sizes) == 1 else found.batch_size) if is_one_model else None
        found = replace(
            found,
            kind=kind,
            count=int(main["count"].sum()),
            traced=int(windows.filter(pl.col("kind") == (kind or ""))["count"].sum()),
            median_s=median and median / 1e9,
            p95_s=p95 and p95 / 1e9,
            kinds=dict(steps.group_by("kind").agg(pl.sum("count")).sort("kind").iter_rows()),
            batch_size=size,
            examples_per_s=examples_per_s(main, size) if len(main) > 1 else None,
        )
    return Summary(budget(run, stretch), found, first, last, len(windows))


def _selected_steps(run: Run, stretch: Stretch, windows: pl.DataFrame) -> pl.DataFrame:
    if len(steps := steps_in(run, stretch)):
        return steps
    touched = steps_touching(run, stretch)
    # In plain logs one row may cover a hundred steps, and a trace within it is more exact.
    if len(windows) and not (touched["count"] == 1).any() and not run.recorded:
        return windows.with_columns(duration=LENGTH, traced=True)
    return touched
