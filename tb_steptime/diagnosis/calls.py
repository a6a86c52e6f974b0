"""Calls around the training steps: their set-up, and evaluation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ..analysis.steps import (
    intervals,
    known_steps,
    overhead_intervals,
    record_spans,
    save_intervals,
    spans_of,
    typical_step,
)
from ..frameworks import remedies as fixes
from ..ledger.samples import heaviest, spent_in, total
from ..model import records, units
from ..model.intervals import Spans, covered, joined, length, without
from ..remedies.fix import CallSite, Fix, rarer_by
from ..store.run import Run
from .cost import WORTH_TELLING, graded, working_seconds
from .finding import Cause, Finding, Focus, explained

_FEWEST_CALLS = 10
_SETUP_SHARE = 0.2
_FEWEST_ROUNDS = 2
_EVALUATES = r"(?i)test|eval|val|acc"


def call_setup(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A call with a fixed set-up cost is repeated many times, with little work in each."""
    sites = sorted(_sites(run), key=lambda site: -site.setup_s)
    cost = graded(run, sum(site.setup_s for site in sites), _SETUP_SHARE, least_s=2)
    if not cost.is_small:
        top = sites[0]
        evidence = " ".join(
            f"Each of the {site.calls:,} calls of `{site.method}` at {site.where} spends "
            f"{units.duration(site.setup_s / site.calls)} on set-up, and "
            f"{units.duration(site.work_s / site.calls)} on {units.counted(site.batches, 'step')}."
            for site in sites[:4]
        )
        yield Cause(
            subject=top.method,
            summary=f"`{top.method}` is called in a loop, and the per-call set-up takes "
            f"{cost} of the time.",
            cost=cost,
            where=top.where,
            evidence=evidence,
            fix=fixes.of(run).for_calls_in_loop(run, sites),
        )
    if not any(site.method.startswith("Estimator.") for site in sites):
        yield from _loads(run)


def _sites(run: Run) -> Iterator[CallSite]:
    calls: dict[tuple[str, str | None], list[tuple[int, int, records.Data]]] = defaultdict(list)
    for loop in run.records(records.Loop):
        if not (loop.called or "").startswith("fit"):
            calls[loop.method, loop.where].append((loop.start, loop.duration_ns, loop.data))
    begins = {begin.start: begin for begin in run.records(records.FitBegin)}
    models = Counter(fit.model for fit in run.fits)
    for fit in run.fits:
        if fit.start in begins and models[fit.model] >= _FEWEST_CALLS:
            calls["fit", fit.where].append((fit.start, fit.end - fit.start, begins[fit.start].data))
    steps = spans_of(run.steps)
    busy = joined(steps, save_intervals(run), overhead_intervals(run))
    for (method, where), made in calls.items():
        if method.startswith("Estimator."):
            yield from _of_estimator(run, method, where, intervals([call[:2] for call in made[1:]]))
            continue
        if len(made) < _FEWEST_CALLS:
            continue
        start, end = intervals([call[:2] for call in made[1:]])  # the first call compiles
        work = float(covered(start, end, *busy).sum()) / 1e9
        setup = length((start, end)) / 1e9 - work
        if method == "fit":  # callbacks and summaries are not set-up
            inside = spent_in(run, (start, end))
            setup -= total(one for one in inside if one.during == "gap" and one.callback)
        batches = int((np.searchsorted(steps[0], end) - np.searchsorted(steps[0], start)).max())
        if setup > work:
            are_arrays = all(call[2].kind == "arrays" for call in made)
            yield CallSite(method, where, len(made), setup, work, batches, are_arrays)


def _of_estimator(run: Run, method: str, where: str | None, calls: Spans) -> Iterator[CallSite]:
    """Set-up is all but normal step time: building, initializing, first runs, restoring, saving."""
    steps = run.steps.filter(pl.col("kind").is_in(["train", "eval", "predict"]))
    (start, end), (began, ended) = calls, spans_of(steps)
    if len(start) + 1 < _FEWEST_CALLS / 2 or steps.is_empty():
        return
    first = np.searchsorted(began, start)
    end = np.maximum(end, ended[np.minimum(first, len(ended) - 1)])  # `predict` is a generator
    inside = steps.filter(covered(began, ended, start, end) > 0)
    usual = pl.col("duration").quantile(0.25).over("kind")
    work = float(inside.select(usual.sum()).item() or 0) / 1e9
    setup = length(without((start, end), overhead_intervals(run))) / 1e9 - work
    if setup > work:
        yield CallSite(method, where, len(start) + 1, setup, work, len(inside) // len(start), False)


def _loads(run: Run) -> Iterator[Cause]:
    """Finds repeated loads of the same file with no save in between."""
    again: dict[str | None, list[float]] = defaultdict(list)
    loaded: set[tuple[int, str | None, str | None]] = set()
    for save in run.saves:
        if save.kind == "save":
            loaded.clear()
        elif save.path and (save.process, save.where, save.path) in loaded:
            again[save.where].append((save.duration or 0) / 1e9)
        else:
            loaded.add((save.process, save.where, save.path))
    for where, seconds in again.items():
        cost = sum(seconds)
        if len(seconds) >= _FEWEST_CALLS / 2 and cost >= WORTH_TELLING:
            yield Cause(
                subject="loading",
                summary=f"The same file is loaded {len(seconds) + 1:,} times, which costs "
                f"{units.duration(cost)}.",
                cost=graded(run, cost, _SETUP_SHARE, least_s=2),
                where=where,
                evidence=f"Each load takes {units.duration(cost / len(seconds))}, and the run "
                "saved nothing in between.",
                fix=Fix(
                    f"Load the file once, before the loop around {where}, and keep the result."
                ),
                focus=Focus("saves"),
            )


def evaluation_overhead(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Evaluation between training steps takes a large share of the training time."""
    if run.kind != "train" or not run.recorded:
        return
    start, end = _rounds(run)
    if len(start) < _FEWEST_ROUNDS:
        return
    each = end - start - covered(start, end, *joined(save_intervals(run), overhead_intervals(run)))
    # Cap outliers: the first round compiles, the last may include a final test, and any may stall.
    usual = np.full(len(each), 3 * np.median(each[1:]))
    usual[[0, -1]] /= 3
    excess = np.maximum(each - usual, 0)
    seconds = float((each - excess).sum()) / 1e9
    whole = working_seconds(run) - float(excess.sum()) / 1e9
    cost = graded(run, seconds, least_share=0.45, least_s=1.5, whole=whole)
    if cost.is_small or explained(earlier, "call-setup", "graph-growth") > seconds / 2:
        return
    inside = [one for one in spent_in(run, (start, end)) if one.where]
    top = heaviest(inside, lambda one: (one.where, one.is_in_fit))
    where, is_in_fit = top or (None, False)
    validations = [one for one in run.records(records.Loop) if (one.called or "").startswith("fit")]
    if sum(one.duration_ns for one in validations) > seconds * 1e9 / 2:
        where, is_in_fit = validations[-1].where, True  # even if a generator takes the time
    for begun in run.records(records.FitBegin):  # a trainer's validation is not a separate call
        if begun.trainer != "keras" and begun.start < start[0]:
            where, is_in_fit = begun.where, True
    steps = run.steps.filter(
        covered(*spans_of(run.steps), start, end) > 0, pl.col("kind") != "input"
    )
    batches = round(int(steps["count"].sum()) / len(start))
    work = float(np.median(steps["duration"])) * len(steps) / len(start) / 1e9 if len(steps) else 0
    evidence = (
        "One runs after every "
        f"{units.counted(round(known_steps(run) / len(start)), 'training step')}. Each takes "
        f"{units.duration(seconds / len(start))}, for {units.counted(batches, 'step')}"
    )
    if work < seconds / len(start) / 2:
        evidence += f" of only {units.duration(work)}; the rest is set-up"
    fit = next((one for one in run.records(records.FitBegin) if one.where == where), None)
    factor = min(rarer_by(seconds, whole - seconds), max(len(start) // 3, 2))
    fix = fixes.of(run).for_evaluation(run, where, fit if is_in_fit else None, factor)
    yield Cause(
        subject="validation" if is_in_fit else "evaluation",
        summary=f"{len(start):,} {'validations' if is_in_fit else 'evaluations'} take "
        f"{cost} of the training time.",
        cost=cost.times(fix.saves),
        where=where,
        evidence=f"{evidence}.",
        fix=fix,
    )


def _rounds(run: Run) -> Spans:
    """The time span of each evaluation round between two training steps."""
    trains = run.main_steps["start"].to_numpy()
    fits = intervals([(fit.start, fit.end - fit.start) for fit in run.fits if fit.name])
    calls = run.records(records.Loop)
    in_fit = covered(*record_spans(calls), *fits) > 0  # such as `predict` in a callback
    loops = [
        (loop.start, loop.duration_ns)
        for loop, is_inside in zip(calls, in_fit, strict=True)
        if loop.method == "evaluate" or is_inside
    ]
    # An RL agent also runs its model between training steps, in many quick calls.
    is_long = pl.col("duration") > 3 * typical_step(run)
    is_named = (pl.col("kind") == "eval") & pl.col("name").str.contains(_EVALUATES)
    is_fed = (pl.col("kind") == "eval") & (pl.col("kind").shift(1) == "input")
    steps = run.steps.with_columns(in_pass=(is_fed & is_fed.shift(2)).fill_null(False))
    steps = steps.filter(pl.col("kind").is_in(["eval", "predict"]))
    is_rare = len(np.unique(np.searchsorted(trains, steps["start"].to_numpy()))) * 5 <= len(trains)
    is_pass = pl.col("in_pass") | pl.col("in_pass").shift(-1, fill_value=False)  # over a dataset
    steps = steps.filter(is_long | is_named | is_pass | ((pl.col("kind") == "eval") & is_rare))
    start, end = joined(spans_of(steps), intervals(loops))
    frame = pl.DataFrame({"start": start, "end": end, "after": np.searchsorted(trains, start)})
    rounds = frame.filter(pl.col("after") > 0).group_by("after")
    frame = rounds.agg(pl.min("start"), pl.max("end")).sort("start")
    return frame["start"].to_numpy(), frame["end"].to_numpy()
