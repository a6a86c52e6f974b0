"""The time budget and the step statistics of a selection."""

from __future__ import annotations

from statistics import median as middle

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ..analysis.fits import logged_epochs
from ..analysis.rounds import collections
from ..analysis.selection import (
    LENGTH,
    WHOLE,
    Stretch,
    main_windows,
    steps_and_fetches,
    steps_in,
    steps_touching,
    windows_in,
)
from ..analysis.sizes import step_size
from ..analysis.steps import (
    EACH,
    StepStats,
    count_traced,
    quantile,
    spans_of,
    stats,
    steady,
    throughput,
)
from ..ledger.budget import Budget, budget
from ..model.intervals import covered, length, union
from ..model.steps import main_kind
from ..store.fetches import IS_FETCH, with_fetches
from ..store.run import Run, remembered
from .work import steady_pace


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
    found = whole_steps(run)
    if stretch != WHOLE:
        median, p95 = (quantile(steady(main), EACH, share) for share in (0.5, 0.95))
        size = examples = tokens = None
        if kind == run.kind and "examples" in main.columns and main["model"].n_unique() == 1:
            alike = run.windows.filter(kind=kind, model=main["model"][0])
            size, examples, tokens = throughput(run, main, alike)
        found = replace(
            found,
            kind=kind,
            count=_count(run, main),
            traced=count_traced(run, windows.filter(kind=kind or "")),
            median_s=median and median / 1e9,
            p95_s=p95 and p95 / 1e9,
            with_input_s=_with_input(steps_and_fetches(run, stretch), kind),
            kinds=_kinds(run, steps),
            batch_size=size,
            examples_per_s=examples,
            tokens_per_s=tokens,
            next_1000_steps_s=None,
            steady_examples_per_s=None,
        )
    return Summary(budget(run, stretch), found, first, last, len(windows))


@remembered
def whole_steps(run: Run) -> StepStats:
    found, pace = stats(run), steady_pace(run)
    epochs = [one.end - one.start for one in logged_epochs(run)]
    kinds = _kinds(run, run.steps) | ({found.kind: found.count} if found.kind else {})
    size = step_size(run, run.main_steps, main_windows(run)).examples if pace else None
    return replace(
        found,
        kinds=kinds,
        next_1000_steps_s=pace and 1000 * pace,
        steady_examples_per_s=size / pace if size and pace else None,
        with_input_s=_with_input(run.steps, run.kind),
        epoch_s=middle(epochs) if epochs else None,
    )


def _with_input(steps: pl.DataFrame, kind: str | None) -> float | None:
    if kind == "input" or not steps.select(IS_FETCH.any()).item():
        return None
    timed = with_fetches(steps.select("kind", "duration", "count", "warmup", "traced"))
    own = steady(timed.filter(kind=kind or ""))
    each = (pl.col("duration") + pl.col("fetch")) / pl.col("count") / 1e9
    return quantile(own, each, 0.5) if own["fetch"].sum() else None


def _count(run: Run, steps: pl.DataFrame) -> int:
    """A step that was done again after a restart counts once, as in the whole run."""
    first, count = steps["number"].to_numpy(), steps["count"].to_numpy()
    return length(union(first, first + count)) if run.restarts else int(count.sum())


def _kinds(run: Run, steps: pl.DataFrame) -> dict[str, int]:
    """The number of steps of each kind. A model's calls that gather data are `collect`."""
    gathers = pl.Series(covered(*spans_of(steps), *collections(run)) > 0)
    is_call = pl.col("kind").is_in(["eval", "predict"])
    kind = pl.when(is_call & gathers).then(pl.lit("collect")).otherwise("kind")
    return dict(steps.group_by(kind=kind).agg(pl.sum("count")).sort("kind").iter_rows())


def _selected_steps(run: Run, stretch: Stretch, windows: pl.DataFrame) -> pl.DataFrame:
    if len(steps := steps_in(run, stretch)):
        return steps
    touched = steps_touching(run, stretch)
    # In plain logs one row may cover a hundred steps, and a trace within it is more exact.
    if len(windows) and not (touched["count"] == 1).any() and not run.recorded:
        return windows.with_columns(duration=LENGTH, traced=True)
    return touched
