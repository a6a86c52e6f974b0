"""A run's training time per step, including stalls, saves and evaluations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from ..analysis.rounds import collections, evaluations
from ..analysis.steps import intervals, save_intervals, steady
from ..ledger.activities import doing
from ..ledger.budget import Share, budget
from ..ledger.samples import line_texts, spent_in
from ..model.intervals import Spans, covered, union
from ..store.narrowing import to_stretch
from ..store.run import Run, remembered
from ..store.schemas import END

NOT_THE_SCRIPTS = ("recorder", "downtime", "repeated")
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
    """Measures from the end of warm-up to the end of the last step, or of the save after it."""
    counted = run.main_steps.filter(~pl.col("lost"))
    if any(process.basis == "traced" for process in run.main_processes):  # gaps are unknown
        usual = steady(counted)
        steps = int(usual["count"].sum())
        return Work(steps, float(usual["duration"].sum()) / 1e9, []) if steps else None
    spans, steps = _training(run, counted)
    if not steps:
        return None
    shares: dict[str, Share] = {}
    for start, end in zip(*spans, strict=True):
        for part in budget(to_stretch(run, int(start), int(end))).parts:
            so_far = shares[part.id].seconds if part.id in shares else 0
            shares[part.id] = Share(part.id, part.label, so_far + part.seconds / steps, part.basis)
    parts = [part for part in shares.values() if part.id not in NOT_THE_SCRIPTS]
    return Work(steps, sum(part.seconds for part in parts) * steps, parts, spans)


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
        later = budget(to_stretch(run, (start + end) // 2, end)).seconds("startup")
        seconds -= max(startup - 2 * later, 0)
    for rounds in (evaluations(run), collections(run)):  # one lies after the steps, or before them
        inside = covered(*rounds, *done.spans) > 0
        if inside.any() and not inside.all():
            seconds += float(np.median((rounds[1] - rounds[0])[inside])) / 1e9
    return seconds / done.steps


def _training(run: Run, counted: pl.DataFrame) -> tuple[Spans, int]:
    # Plain logs put the warm-up into their first row.
    is_first = pl.col("process").is_first_distinct() & (pl.len().over("process") > 1)
    frame = (
        counted.with_columns(is_first=is_first)
        .group_by("process")
        .agg(
            first=END.filter("is_first").min().fill_null(pl.min("start")),
            last=END.max(),
            steps=pl.col("count").filter(~pl.col("is_first")).sum(),
        )
    )
    saves = union(*save_intervals(run))
    stretches = []
    for process, start, end, _ in frame.iter_rows():
        until = next(p.end for p in run.processes if p.index == process)
        later = saves[1][(saves[0] >= end) & (saves[0] <= until)]
        stretches.append((start, (int(later[0]) if len(later) else end) - start))
    return union(*intervals(stretches)), int(frame["steps"].sum())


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
