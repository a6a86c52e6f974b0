"""Contrast: two groups of steps differ, early and late or usual and slow, and in which rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from ..analysis.hints import record_command
from ..analysis.layers import per_step
from ..analysis.selection import LENGTH, main_windows
from ..analysis.steps import paced, record_spans, spans_of, steady
from ..frameworks import remedies as fixes
from ..ledger.build import ledger
from ..model import records, units
from ..model.intervals import Spans, covered, joined, without
from ..remedies.facts import on_cores
from ..remedies.fix import Fix
from ..store.run import Run, remembered
from . import sites
from .claims import Books, Claim
from .finding import Cause, Focus, info_unless
from .share import FRAMEWORKS_OWN

GROWTH = 1.4
_BEYOND_NOISE = 3.0  # other load on the machine slows steps by less than this factor
_STEADY = 0.75  # the share of pairs of bins in which the later is the slower
_SHORTEST_NS = 1e9
_TIMES = 10  # times the usual step; a third of that for a row that covers many steps
_BINS = 16
_FEWEST = 12  # rows
_COLUMNS = ("process", "model", "number", "count", "start", "until", "period")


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

    def spans(self, rows: slice = slice(None)) -> Spans:
        return self.steps["start"][rows].to_numpy(), self.steps["until"][rows].to_numpy()

    def excess(self, claim: Claim) -> Claim:
        """Adds what the steps took beyond their early time."""
        early = self.median[0] * float(self.steps["count"].sum()) / 1e9
        return claim.take(col.part != "saves", self.spans(), early, self.lost_s)


@remembered
def trend(run: Run) -> Trend | None:
    """The worst trend of any one model and process, since a new model or a restart resets it."""
    steps = steady(paced(run).select(*_COLUMNS, "warmup", "traced"))
    parts = steps.select(_COLUMNS).drop_nulls("period").partition_by("process", "model")
    trends = [_trend(steps) for steps in parts if len(steps) >= _FEWEST]
    return max(trends, key=lambda one: (one.lost_s, len(one.steps)), default=None)


def _trend(steps: pl.DataFrame) -> Trend:
    each = steps.select(col.period / col.count).to_series().to_numpy()
    bins = np.array_split(np.arange(len(each)), min(_BINS, len(each) // 3))
    level, median = np.array([np.quantile(each[rows], [0.25, 0.5]) for rows in bins]).T
    return Trend(steps, bins, level, median)


def slowdown(run: Run, books: Books) -> Iterator[Cause]:
    """Step time drifts or jumps, and nothing else explains it."""
    pace = trend(run)
    if pace is None or pace.late < GROWTH * pace.early:
        return
    claim = pace.excess(books.nothing)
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
    where, by_line = _rows_that_grew(run, pace)
    ours = ours or where is not None
    early, late = (on_cores(run, pace.spans(half))[0] for half in _ends(pace, 2))
    if late - early > claim.seconds / 2:
        ours = False
        evidence += f" The later steps waited {units.duration(late)} for a core."
    fix = Fix()
    if not ours:
        evidence += " No part of the run stands out, as when the machine gets busy or throttles."
    elif not run.recorded:
        fix = Fix(f"{fixes.of(run).slows_down} The recorder names the line.", record_command(run))
    yield Cause(
        subject=layer or where or "step time",
        summary=f"Step time {how} from {first} to {last}, from step {start['number']:,} on, "
        f"which has cost {claim}.",
        evidence=evidence + (by_line + where_it_went if ours else ""),
        claim=claim,
        severity=info_unless(ours),
        where=where,
        fix=fix,
        focus=Focus("steps", run.seconds(start["start"]), run.seconds(run.end), layer),
    )


def _ends(pace: Trend, parts: int) -> tuple[slice, slice]:
    count = max(len(pace.steps) // parts, 1)
    return slice(count), slice(-count, None)


def _rows_that_grew(run: Run, pace: Trend) -> tuple[str | None, str]:
    """The line that grew far more than the others, if any, and a sentence on those that grew."""
    early, late = (
        dict(rows.group_by("where").agg(pl.sum("seconds") / steps).drop_nulls().iter_rows())
        for some in _ends(pace, 4)
        for rows, steps in [(ledger(run).within(pace.spans(some)), pace.steps["count"][some].sum())]
    )
    grew = _grown(early, late)
    text = ", ".join(
        f"{line} from {units.duration(early.get(line, 0))} to {units.duration(late[line])}"
        for line in grew
    )
    found = grew[0] if grew and len(late) > 1 and _stands_out(early, late, grew[0]) else None
    return found, text and f" By the stack samples, what grew most is {text}."


def _grown(before: dict[str, float], after: dict[str, float]) -> list[str]:
    rises = {row: after[row] - before.get(row, 0) for row in sorted(after)}
    ranked = sorted(rises, key=lambda row: -rises[row])[:3]
    return [row for row in ranked if rises[row] > max(rises[ranked[0]] / 5, 0)]


def _stands_out(before: dict[str, float], after: dict[str, float], top: str) -> bool:
    whole = sum(after.values())
    rest = (whole - after[top]) / max(sum(before.values()) - before.get(top, 0), 1e-9)
    return after[top] > 2.5 * rest * before.get(top, 0) and after[top] > whole / 3


def _in_traces(run: Run, pace: Trend, onset: int) -> tuple[str | None, str]:
    """The layer that grew far more than the others, if any, and a sentence on the traces."""
    windows = main_windows(run).filter(warmup=False, model=pace.steps["model"][0])
    early = windows.filter(col.start < onset) if len(windows) else windows
    early = early if len(early) else windows.head(1)
    late = windows.filter(col.start > early["start"].max()).tail(3) if len(early) else early
    if late.is_empty():
        return None, ""
    lengths = [frame.select((LENGTH / col.count).median()).item() for frame in (early, late)]
    if lengths[1] - lengths[0] < (pace.late - pace.early) / 3:
        return None, (
            " The traced steps did not slow down as much, so the extra time is outside their ops."
        )

    def by_layer(frame: pl.DataFrame) -> dict[str, float]:
        mine = per_step(run).filter(col.window.is_in(frame["window"].implode()))
        return dict(mine.group_by("layer").agg(col.wall.sum() / frame["count"].sum()).iter_rows())

    before, after = by_layer(early), by_layer(late)
    if not (grew := _grown(before, after)):
        return None, ""
    text = ", ".join(
        f"{row} from {units.duration(before.get(row, 0) / 1e9)} to "
        f"{units.duration(after[row] / 1e9)}"
        for row in grew
    )
    found = grew[0] if _stands_out(before, after, grew[0]) else None
    return found, f" In the traced steps, what grew most is {text}."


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


def stalls(run: Run, books: Books) -> Iterator[Cause]:
    """A few steps, or the gaps after them, take far longer than the rest."""
    steps = paced(run)
    if not (steps["period"] >= _SHORTEST_NS).any():
        return
    is_first = pl.struct("process", "model").is_first_distinct()
    ends_fit = (col.fit != col.fit.shift(-1)) & run.recorded
    is_inside = steps.select(~is_first & ~ends_fit.fill_null(False)).to_series()
    tracing = col.duration * (col.traced & run.recorded)  # may be slow for that alone
    steps = steps.select("model", "number", "count", "start", "until", "period", tracing=tracing)
    steps = steps.filter(is_inside & steps["period"].is_not_null())
    if len(steps) < 5:
        return
    start, until = steps["start"].to_numpy(), steps["until"].to_numpy()
    others = run.steps.filter(~col.kind.is_in([run.kind, "input"]))
    known = joined(
        spans_of(others), record_spans([*run.records(records.Compile), *run.records(records.Loop)])
    )
    steps = steps.with_columns(
        own=steps["period"] - steps["tracing"] - covered(start, until, *known)
    )
    usual = (col.own / col.count).median().over("model") * col.count
    times = pl.when(col.count > 1).then(_TIMES / 3).otherwise(_TIMES)
    excess = col.own - usual
    stalled = steps.with_columns(excess=excess).filter(
        excess >= _SHORTEST_NS, excess >= times * usual
    )
    if not 0 < len(stalled) <= max(len(steps) / 5, 1):
        return
    during = without((stalled["start"].to_numpy(), stalled["until"].to_numpy()), known)
    keep = float((stalled["own"] - stalled["excess"]).sum()) / 1e9
    claim = books.take(col.part != "saves", during, keep, float(stalled["excess"].sum()) / 1e9)
    worst = stalled.sort("excess").row(-1, named=True)
    top, apart = claim.top(), np.diff(stalled["number"].to_numpy())
    is_regular = len(apart) >= 2 and np.ptp(apart) <= 0.1 * apart.mean()
    evidence = (
        f"The longest took {units.duration(worst['excess'] / 1e9)}, at step {worst['number']:,}"
    )
    evidence += f" or within the next {worst['count'] - 1:,}." if worst["count"] > 1 else "."
    if is_regular:
        every = f"{apart.mean():,.0f} steps"
        evidence += f" The stalls come every {every}, as an evaluation or a save would."
    # On a busy machine, TensorFlow can wait seconds for the threads of an iterator that has ended.
    freeing = claim.top(rows=FRAMEWORKS_OWN | (col.activity == "iterator"))
    is_teardown = freeing is not None and freeing.seconds > claim.seconds / 2
    is_planned = is_regular and not run.recorded and claim.share < 0.5
    where, at = top.where if top else None, sites.evidence(claim)
    if (waited := on_cores(run, during)[0]) > claim.seconds / 2:
        where, at = None, f"The training thread waited {units.duration(waited)} for a core."
    advice = "These logs don't show what training waited for. The recorder names the line."
    yield Cause(
        subject=where or "step time",
        summary=f"Training stalled {units.counted(len(stalled), 'time')}, for {claim}.",
        evidence=f"{evidence} {at}".strip(),
        claim=claim,
        severity=info_unless(not (is_teardown or is_planned or waited > claim.seconds / 2)),
        where=where,
        fix=Fix() if run.recorded else Fix(advice, record_command(run)),
        focus=Focus("steps", run.seconds(worst["start"]), run.seconds(worst["until"])),
    )
