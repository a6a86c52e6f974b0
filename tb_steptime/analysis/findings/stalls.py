"""A few steps, or the gaps after them, take far longer than the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...model.intervals import covered, joined
from ...store.run import Run
from ..code import doing
from ..hints import record_command
from ..samples import spent_in
from ..steps import (
    paced,
    record_spans,
    spans_of,
)
from .epoch_overhead import is_frameworks_own
from .finding import (
    Finding,
    Focus,
    explained,
    graded,
    training_seconds,
)

ID = "stalls"
NEEDS = ("steps",)
_SHARE = 0.2
_SHORTEST_NS = 1e9
_TIMES = 10  # times the usual step; a third of that for a row that covers many steps
_CAUSES = (
    *("python-gap", "input-bound", "iterator-restarts", "summaries", "epoch-overhead", "slowdown"),
    *("retracing", "shape-compiles", "graph-growth", "call-setup", "list-conversion", "straggler"),
    "worker-restarts",
)


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    steps = paced(run)
    if not (steps["period"] >= _SHORTEST_NS).any():
        return
    is_first = pl.struct("process", "model").is_first_distinct()
    ends_fit = (pl.col("fit") != pl.col("fit").shift(-1)) & run.recorded
    is_inside = steps.select(~is_first & ~ends_fit.fill_null(False)).to_series()
    tracing = pl.col("duration") * (pl.col("traced") & run.recorded)  # may be slow for that alone
    steps = steps.select("model", "number", "count", "start", "until", "period", tracing=tracing)
    steps = steps.filter(is_inside & steps["period"].is_not_null())
    if len(steps) < 5:
        return
    start, until = steps["start"].to_numpy(), steps["until"].to_numpy()
    others = run.steps.filter(~pl.col("kind").is_in([run.kind, "input"]))
    known = joined(
        spans_of(others), record_spans([*run.records(records.Compile), *run.records(records.Loop)])
    )
    steps = steps.with_columns(
        own=steps["period"] - steps["tracing"] - covered(start, until, *known)
    )
    usual = (pl.col("own") / pl.col("count")).median().over("model") * pl.col("count")
    times = pl.when(pl.col("count") > 1).then(_TIMES / 3).otherwise(_TIMES)
    excess = pl.col("own") - usual
    stalled = steps.with_columns(excess=excess).filter(
        excess >= _SHORTEST_NS, excess >= times * usual
    )
    cost = float(stalled["excess"].sum()) / 1e9
    share = min(cost / max(training_seconds(run), 1e-9), 1)
    if (
        share < _SHARE / 2
        or len(stalled) > max(len(steps) / 5, 1)
        or explained(earlier, *_CAUSES) > cost / 2
    ):
        return
    worst = stalled.sort("excess").row(-1, named=True)
    top = next(
        iter(spent_in(run, (stalled["start"].to_numpy(), stalled["until"].to_numpy()))), None
    )
    where, apart = top.where if top else None, np.diff(stalled["number"].to_numpy())
    is_regular = len(apart) >= 2 and np.ptp(apart) <= 0.1 * apart.mean()
    evidence = (
        f"The longest took {units.duration(worst['excess'] / 1e9)}, at step {worst['number']:,}"
    )
    evidence += f" or within the next {worst['count'] - 1:,}." if worst["count"] > 1 else "."
    evidence += (
        f" The stalls come every {apart.mean():,.0f} steps, as an evaluation or a save would."
        if is_regular
        else ""
    )
    evidence += f" The stack samples are mostly at {where} ({doing(top)})." if top and where else ""
    # On a busy machine, TensorFlow can wait seconds for the threads of an iterator that has ended.
    is_teardown = top is not None and (top.activity == "iterator" or is_frameworks_own(top))
    least = math.inf if is_teardown else 0.5 if is_regular and not run.recorded else _SHARE
    yield Finding(
        id=ID,
        subject=where or "step time",
        summary=f"Training stalled {units.counted(len(stalled), 'time')}, for "
        f"{units.duration(cost)} in all, {units.percent(share)} of the training time.",
        cost_s=cost,
        severity=graded(share, cost, least, 5),
        where=where,
        evidence=evidence,
        fix=""
        if run.recorded
        else "These logs don't show what training waited for. The recorder names the line.",
        fix_code=None if run.recorded else record_command(run),
        focus=Focus("steps", run.seconds(worst["start"]), run.seconds(worst["until"])),
    )
