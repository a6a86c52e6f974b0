"""Steps that are slower than the run's other steps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..analysis.hints import record_command
from ..analysis.layers import per_step
from ..analysis.selection import LENGTH, main_windows
from ..analysis.steps import paced, record_spans, spans_of, steady
from ..frameworks import remedies as fixes
from ..ledger.activities import doing
from ..ledger.samples import spent_in
from ..model import records, units
from ..model.intervals import covered, joined
from ..remedies.fix import Fix
from ..store.run import Run, remembered
from .cost import WORTH_TELLING, graded, of_training, training_seconds
from .finding import Cause, Finding, Focus, explained
from .lines import is_frameworks_own

_GROWTH = 1.4
_BEYOND_NOISE = 3.0  # other load on the machine slows steps by less than this factor
_STEADY = 0.75  # the share of pairs of bins in which the later is the slower
_CAUSES_OF_SLOWDOWN = (
    *("graph-growth", "retracing", "input-bound", "python-gap", "straggler", "shape-compiles"),
    "kept-graphs",
)
_STALLED = 0.2
_SHORTEST_NS = 1e9
_TIMES = 10  # times the usual step; a third of that for a row that covers many steps
_CAUSES_OF_STALLS = (
    *("python-gap", "input-bound", "iterator-restarts", "summaries", "epoch-overhead", "slowdown"),
    *("retracing", "shape-compiles", "graph-growth", "call-setup", "list-conversion", "straggler"),
    "worker-restarts",
)
_BINS = 16
_FEWEST = 12  # rows
_COLUMNS = ("process", "model", "number", "count", "start", "period")


class Trend(NamedTuple):
    """Nanoseconds from step to step, in bins of equally many rows."""

    steps: pl.DataFrame
    bins: list[NDArray[np.intp]]
    level: NDArray[np.float64]
    """The lower quartile of each bin. Noise only ever adds time."""
    median: NDArray[np.float64]

    @property
    def early(self) -> float:
        return float(self.level[: max(len(self.level) // 8, 1)].min())

    @property
    def late(self) -> float:
        return float(self.level[-max(len(self.level) // 8, 2) :].min())

    @property
    def lost_s(self) -> float:
        """The seconds that the run would have saved by keeping its early step time."""
        counts = np.array([self.steps["count"][rows].sum() for rows in self.bins])
        return max(float(((self.median - self.median[0]) * counts).sum()) / 1e9, 0)


@remembered
def trend(run: Run) -> Trend | None:
    """The worst trend of any one model and process, since a new model or a restart resets it."""
    steps = steady(paced(run).select(*_COLUMNS, "warmup", "traced"))
    parts = steps.select(_COLUMNS).drop_nulls("period").partition_by("process", "model")
    trends = [_trend(steps) for steps in parts if len(steps) >= _FEWEST]
    return max(trends, key=lambda one: (one.lost_s, len(one.steps)), default=None)


def _trend(steps: pl.DataFrame) -> Trend:
    each = steps.select(pl.col("period") / pl.col("count")).to_series().to_numpy()
    bins = np.array_split(np.arange(len(each)), min(_BINS, len(each) // 3))
    level, median = np.array([np.quantile(each[rows], [0.25, 0.5]) for rows in bins]).T
    return Trend(steps, bins, level, median)


def slowdown(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Step time drifts or jumps, and nothing else explains it."""
    pace = trend(run)
    if pace is None or pace.late < _GROWTH * pace.early:
        return
    cost = pace.lost_s
    if cost < WORTH_TELLING or explained(earlier, *_CAUSES_OF_SLOWDOWN) > cost / 2:
        return
    # The slowdown began after the last bin that was still near the early step time.
    near = np.flatnonzero(pace.level < pace.early + (pace.late - pace.early) / 5)
    onset = pace.steps.row(int(pace.bins[min(near[-1] + 1, len(pace.bins) - 1)][0]), named=True)
    rises = np.diff(pace.level)
    pairs = [a < b for i, a in enumerate(pace.level) for b in pace.level[i + 1 :]]
    drifts = np.mean(pairs) > _STEADY and rises.max() < (pace.late - pace.early) / 2
    first, last = (units.duration(ns / 1e9) for ns in (pace.early, pace.late))
    how = "drifts" if drifts else "jumps"
    start = pace.steps.row(0, named=True) if drifts and near[-1] < len(pace.bins) / 3 else onset
    evidence = "Both figures are lower quartiles of the time from one step to the next."

    layer, where_it_went = _in_traces(run, pace, onset["start"])
    works_more = _works_more(run, pace)
    # A machine that gets busy slows all layers alike, at once, and without more work being done.
    ours = layer is not None or works_more or (works_more is None and drifts)
    ours = ours or pace.late > _BEYOND_NOISE * pace.early
    fix = Fix(
        "Look for what changes at that step: shapes, a schedule, a list or a cache that grows."
    )
    if not ours:
        fix = Fix(
            "No part of the run stands out, so check for other load on the machine, or throttling."
        )
    elif not run.recorded:
        fix = Fix(f"{fixes.of(run).slows_down} The recorder names the line.", record_command(run))
    yield Cause(
        subject=layer or "step time",
        summary=f"Step time {how} from {first} to {last}, from step {start['number']:,} on, "
        f"which has cost {units.duration(cost)}.",
        cost=of_training(run, cost, least_share=0.1).fault_only_if(ours),
        evidence=evidence + where_it_went,
        fix=fix,
        focus=Focus("steps", run.seconds(start["start"]), run.seconds(run.end), layer),
    )


def _in_traces(run: Run, pace: Trend, onset: int) -> tuple[str | None, str]:
    """The layer that grew far more than the others, if any, and a sentence on the traces."""
    windows = main_windows(run).filter(warmup=False, model=pace.steps["model"][0])
    early = windows.filter(pl.col("start") < onset) if len(windows) else windows
    early = early if len(early) else windows.head(1)
    late = windows.filter(pl.col("start") > early["start"].max()).tail(3) if len(early) else early
    if late.is_empty():
        return None, ""
    lengths = [frame.select((LENGTH / pl.col("count")).median()).item() for frame in (early, late)]
    if lengths[1] - lengths[0] < (pace.late - pace.early) / 3:
        return None, (
            " The traced steps did not slow down as much, so the extra time is outside their ops."
        )

    def by_layer(frame: pl.DataFrame) -> dict[str, float]:
        mine = per_step(run).filter(pl.col("window").is_in(frame["window"].implode()))
        return dict(
            mine.group_by("layer").agg(pl.col("wall").sum() / frame["count"].sum()).iter_rows()
        )

    before, after = by_layer(early), by_layer(late)
    grew = sorted(after, key=lambda row: before.get(row, 0) - after[row])[:3]
    text = ", ".join(
        f"{row} from {units.duration(before.get(row, 0) / 1e9)} to "
        f"{units.duration(after[row] / 1e9)}"
        for row in grew
        if after[row] > before.get(row, 0)
    )
    if not text:
        return None, ""
    top = grew[0]
    rest = (sum(after.values()) - after[top]) / max(sum(before.values()) - before.get(top, 0), 1)
    stands_out = (
        after[top] > 2.5 * rest * before.get(top, 0) and after[top] > sum(after.values()) / 3
    )
    return top if stands_out else None, f" In the traced steps, what grew most is {text}."


def _works_more(run: Run, pace: Trend) -> bool | None:
    """Whether the process spends more CPU time per step than at first; None if not recorded."""
    samples = [(s.time, s.cpu_ns) for s in run.records(records.Sample) if s.cpu_ns is not None]
    starts = pace.steps["start"].to_numpy()
    times, used = np.array([s for s in samples if starts[0] <= s[0] <= starts[-1]]).reshape(-1, 2).T
    if len(times) < 3:
        return None
    done = np.maximum(np.diff(np.searchsorted(starts, times)), 1)
    each, third = np.diff(used) / done, max(len(done) // 3, 1)
    return bool(np.median(each[-third:]) > 1.3 * np.median(each[:third]))


def stalls(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A few steps, or the gaps after them, take far longer than the rest."""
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
    seconds = float(stalled["excess"].sum()) / 1e9
    cost, told = of_training(run, seconds, _STALLED), explained(earlier, *_CAUSES_OF_STALLS)
    if cost.is_small or len(stalled) > max(len(steps) / 5, 1) or told > seconds / 2:
        return
    worst = stalled.sort("excess").row(-1, named=True)
    during = stalled["start"].to_numpy(), stalled["until"].to_numpy()
    top = next(iter(spent_in(run, during)), None)
    where, apart = top.where if top else None, np.diff(stalled["number"].to_numpy())
    is_regular = len(apart) >= 2 and np.ptp(apart) <= 0.1 * apart.mean()
    evidence = (
        f"The longest took {units.duration(worst['excess'] / 1e9)}, at step {worst['number']:,}"
    )
    evidence += f" or within the next {worst['count'] - 1:,}." if worst["count"] > 1 else "."
    if is_regular:
        every = f"{apart.mean():,.0f} steps"
        evidence += f" The stalls come every {every}, as an evaluation or a save would."
    evidence += f" The stack samples are mostly at {where} ({doing(top)})." if top and where else ""
    # On a busy machine, TensorFlow can wait seconds for the threads of an iterator that has ended.
    is_teardown = top is not None and (top.activity == "iterator" or is_frameworks_own(top))
    least = math.inf if is_teardown else 0.5 if is_regular and not run.recorded else _STALLED
    advice = "These logs don't show what training waited for. The recorder names the line."
    yield Cause(
        subject=where or "step time",
        summary=f"Training stalled {units.counted(len(stalled), 'time')}, for "
        f"{units.duration(seconds)} in all, {units.percent(cost.share)} of the training time.",
        cost=graded(run, seconds, least, least_s=5, whole=training_seconds(run)),
        where=where,
        evidence=evidence,
        fix=Fix() if run.recorded else Fix(advice, record_command(run)),
        focus=Focus("steps", run.seconds(worst["start"]), run.seconds(worst["until"])),
    )
