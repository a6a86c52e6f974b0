"""A call with a fixed set-up cost is repeated many times, with little work in each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...model.intervals import Spans, covered, joined, length, without
from ...store.run import Run
from .. import fixes
from ..samples import spent_in, total
from ..steps import (
    intervals,
    overhead_intervals,
    save_intervals,
    spans_of,
)
from .finding import (
    WORTH_TELLING,
    Finding,
    Focus,
    Found,
    graded,
    with_fix,
    working_seconds,
)

ID = "call-setup"
NEEDS = ("recorder", "lines")
_FEWEST = 10
_SHARE = 0.2


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Found]:
    sites = sorted(_sites(run), key=lambda site: -site.setup_s)
    cost = sum(site.setup_s for site in sites)
    share = min(cost / working_seconds(run), 1)
    if cost >= WORTH_TELLING and share >= _SHARE / 2:
        top = sites[0]
        evidence = " ".join(
            f"Each of the {site.calls:,} calls of `{site.method}` at {site.where} spends "
            f"{units.duration(site.setup_s / site.calls)} on set-up, and "
            f"{units.duration(site.work_s / site.calls)} on {units.counted(site.batches, 'step')}."
            for site in sites[:4]
        )
        finding = Finding(
            id=ID,
            subject=top.method,
            summary=f"`{top.method}` is called in a loop, and the per-call set-up takes "
            f"{units.duration(cost)}, {units.percent(share)} of the time.",
            cost_s=cost,
            severity=graded(share, cost, _SHARE, 2),
            where=top.where,
            evidence=evidence,
            focus=Focus("code"),
        )
        yield with_fix(finding, fixes.of(run).for_calls_in_loop(run, sites))
    if not any(site.method.startswith("Estimator.") for site in sites):
        yield from _loads(run)


def _sites(run: Run) -> Iterator[fixes.CallSite]:
    calls: dict[tuple[str, str | None], list[tuple[int, int, records.Data]]] = defaultdict(list)
    for loop in run.records(records.Loop):
        if not (loop.called or "").startswith("fit"):
            calls[loop.method, loop.where].append((loop.start, loop.duration_ns, loop.data))
    begins = {begin.start: begin for begin in run.records(records.FitBegin)}
    models = Counter(fit.model for fit in run.fits)
    for fit in run.fits:
        if fit.start in begins and models[fit.model] >= _FEWEST:
            calls["fit", fit.where].append((fit.start, fit.end - fit.start, begins[fit.start].data))
    steps = spans_of(run.steps)
    busy = joined(steps, save_intervals(run), overhead_intervals(run))
    for (method, where), made in calls.items():
        if method.startswith("Estimator."):
            yield from _of_estimator(run, method, where, intervals([call[:2] for call in made[1:]]))
            continue
        if len(made) < _FEWEST:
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
            yield fixes.CallSite(method, where, len(made), setup, work, batches, are_arrays)


def _of_estimator(
    run: Run, method: str, where: str | None, calls: Spans
) -> Iterator[fixes.CallSite]:
    """Set-up is all but normal step time: building, initializing, first runs, restoring, saving."""
    steps = run.steps.filter(pl.col("kind").is_in(["train", "eval", "predict"]))
    (start, end), (began, ended) = calls, spans_of(steps)
    if len(start) + 1 < _FEWEST / 2 or steps.is_empty():
        return
    first = np.searchsorted(began, start)
    end = np.maximum(end, ended[np.minimum(first, len(ended) - 1)])  # `predict` is a generator
    inside = steps.filter(covered(began, ended, start, end) > 0)
    usual = pl.col("duration").quantile(0.25).over("kind")
    work = float(inside.select(usual.sum()).item() or 0) / 1e9
    setup = length(without((start, end), overhead_intervals(run))) / 1e9 - work
    if setup > work:
        yield fixes.CallSite(
            method, where, len(start) + 1, setup, work, len(inside) // len(start), False
        )


def _loads(run: Run) -> Iterator[Found]:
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
        if len(seconds) >= _FEWEST / 2 and cost >= WORTH_TELLING:
            yield Found(
                Finding(
                    id=ID,
                    subject="loading",
                    summary=f"The same file is loaded {len(seconds) + 1:,} times, which costs "
                    f"{units.duration(cost)}.",
                    cost_s=cost,
                    severity=graded(cost / working_seconds(run), cost, _SHARE, 2),
                    where=where,
                    evidence=f"Each load takes {units.duration(cost / len(seconds))}, and the run "
                    "saved nothing in between.",
                    fix=f"Load the file once, before the loop around {where}, and keep the result.",
                    focus=Focus("saves"),
                )
            )
