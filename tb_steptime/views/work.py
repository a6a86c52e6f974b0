"""A run's training time per step, including stalls, saves and evaluations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from ..analysis.rounds import collections
from ..analysis.steps import intervals, spans_of, steady
from ..ledger.activities import doing
from ..ledger.budget import Share, budget_in
from ..ledger.pieces import NOT_THE_SCRIPTS, training_spans
from ..ledger.samples import line_texts, spent_in
from ..model.intervals import Spans, covered
from ..store.run import Run, remembered

_FEWEST_STEPS = 3


class Work(NamedTuple):
    steps: int
    seconds: float
    parts: list[Share]
    """The time budget, in seconds per step."""
    spans: Spans | None = None
    """When those steps ran, if the time between them is known."""


@remembered
def work(run: Run) -> Work | None:
    """The training time, and the steps in it."""
    counted = run.main_steps.filter(~pl.col("lost"))
    if any(process.basis == "traced" for process in run.main_processes):  # gaps are unknown
        usual = steady(counted)
        steps = int(usual["count"].sum())
        return Work(steps, float(usual["duration"].sum()) / 1e9, []) if steps else None
    spans = training_spans(run)
    steps = int(counted.filter(covered(*spans_of(counted), *spans) > 0)["count"].sum())
    if not steps:
        return None
    parts = [one for one in budget_in(run, spans).parts if one.id not in NOT_THE_SCRIPTS]
    each = [replace(one, seconds=one.seconds / steps) for one in parts]
    return Work(steps, sum(one.seconds for one in parts), each, spans)


def steady_pace(run: Run) -> float | None:
    """The seconds that each further step would take, with its share of all that recurs."""
    done = work(run)
    if not done or not done.spans or done.steps < _FEWEST_STEPS:
        return None
    if run.main_steps["model"].n_unique() > 1:
        return None
    seconds, start, end = done.seconds, int(done.spans[0][0]), int(done.spans[1][-1])
    # Start-up, such as the first evaluation's compile, recurs only if the second half has some too.
    if startup := done.steps * sum(part.seconds for part in done.parts if part.id == "startup"):
        later = budget_in(run, intervals([((start + end) // 2, (end - start) // 2)]))
        seconds -= max(startup - 2 * later.seconds("startup"), 0)
    rounds = collections(run)
    inside = covered(*rounds, *done.spans) > 0
    if inside.any() and not inside[0]:  # the first steps' data was gathered before them
        seconds += float(np.median((rounds[1] - rounds[0])[inside])) / 1e9
    return seconds / done.steps


def lines_of(run: Run, done: Work) -> dict[str, tuple[str, float]]:
    """Each line's name and seconds per step, by a key that survives changes to line numbers."""
    texts = line_texts(run)
    found: dict[str, tuple[str, float]] = {}
    for one in spent_in(run, done.spans) if done.spans else ():
        if one.where:
            what = "saving or loading" if one.during == "save" else doing(one)
            what += " in evaluation" * ("eval" in (one.during, one.loop))
            key = f"{texts.get(one.where, one.where) if not one.is_in_fit else ''} {what}"
            name, seconds = found.get(key, (f"{one.where} ({what})", 0))
            found[key] = name, seconds + one.seconds / done.steps
    return found
