"""The time budget of a run. Each instant goes to the first part that claims it."""

from __future__ import annotations

from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from ..analysis.lingering import lingering
from ..analysis.selection import WHOLE, Stretch
from ..analysis.steps import (
    EACH,
    intervals,
    overhead_intervals,
    record_spans,
    save_intervals,
    spans_of,
    typical_step,
)
from ..analysis.waiting import is_input_timed, step_waits
from ..model import records
from ..model.intervals import Ints, covered, union
from ..store.run import Run
from ..store.schemas import END

Basis = Literal["measured", "extrapolated", "bounded", "estimated"]
LABELS = {
    "startup": "Start-up and compile",
    "compute": "Compute",
    "input": "Input wait",
    "saves": "Saves and loads",
    "evaluation": "Evaluation and other calls",
    "python": "Python between steps",
    "recorder": "The recorder",
    "repeated": "Steps done twice",
    "downtime": "Downtime before a restart",
    "finish": "After the last step",
    "unknown": "Not in the logs",
}


class Share(Struct, frozen=True):
    id: str
    label: str
    seconds: float
    basis: Basis


class Budget(Struct, frozen=True):
    total_s: float
    parts: list[Share]

    def seconds(self, part_id: str) -> float:
        return sum(part.seconds for part in self.parts if part.id == part_id)


class _Clock:
    """Tracks which intervals of the run have been claimed."""

    def __init__(self, start: int, end: int) -> None:
        self._bounds = start, end
        self._start = self._end = np.zeros(0, dtype=np.int64)

    def free(self, start: Ints, end: Ints) -> Ints:
        """Returns the unclaimed time in each interval."""
        start, end = np.clip(start, *self._bounds), np.clip(end, *self._bounds)
        return end - start - covered(start, end, self._start, self._end)

    def claim(self, start: Ints, end: Ints) -> float:
        if not len(start):
            return 0
        start, end = union(np.clip(start, *self._bounds), np.clip(end, *self._bounds))
        gained = self.free(start, end).sum()
        both = np.concatenate([self._start, start]), np.concatenate([self._end, end])
        self._start, self._end = union(*both)
        return float(gained)


def budget(run: Run, stretch: Stretch = WHOLE) -> Budget:
    if stretch == WHOLE:
        return run.remember("budget", lambda: _budget(run, WHOLE))
    return _budget(run, stretch)


def _budget(run: Run, stretch: Stretch) -> Budget:
    start, end = (min(max(time, run.start), run.end) for time in stretch.times(run))
    clock, spent = _Clock(start, end), dict.fromkeys(LABELS, 0.0)
    spent["saves"] = clock.claim(*save_intervals(run))
    spent["recorder"] = clock.claim(*overhead_intervals(run))
    lost = [(one.lost_start, one.lost_end - one.lost_start) for one in run.restarts]
    spent["repeated"] = clock.claim(*intervals(lost))
    compiles = record_spans(run.records(records.Compile))
    spent["startup"] = clock.claim(*_before_first_steps(run)) + clock.claim(*compiles)

    # A main step's time above the median is warm-up or tracing overhead.
    steps = step_waits(run)
    each = EACH.filter(~pl.col("warmup") & ~pl.col("traced")).median().over("model")
    usual = steps.select(each.fill_null(typical_step(run))).to_series().to_numpy()
    free = clock.free(*spans_of(steps))
    total = clock.claim(*spans_of(steps))
    selected = 1.0 if stretch == WHOLE else _share_between(steps, start, end)
    excess = np.maximum(free - usual * steps["count"].to_numpy() * selected, 0)
    warmup = steps["warmup"].to_numpy()
    slowed = steps["traced"].to_numpy() & ~warmup & run.recorded
    waits = np.minimum(steps["wait"].to_numpy() * selected, free - excess * warmup)
    tracing = np.minimum(excess, np.minimum(_tracing_cost(steps) * selected, free - waits))
    slower = np.minimum(lingering(run).to_numpy() * selected, free - waits - tracing * slowed)
    shares = {
        "startup": excess[warmup].sum(),
        "input": waits.sum(),
        "recorder": tracing[slowed].sum() + slower.sum(),
    }
    scale = total / max(free.sum(), 1)  # below 1 only where a log's rows overlap
    for part, share in shares.items():
        spent[part] += share * scale
    spent["compute"] = total - sum(shares.values()) * scale

    others = run.steps.filter(pl.col("kind") != (run.kind or ""))
    spent["input"] += clock.claim(*spans_of(others.filter(kind="input")))
    if not run.recorded:  # without the recorder, the first initializers count as start-up
        first = run.main_steps["start"].min() or run.end
        spent["startup"] += clock.claim(
            *spans_of(others.filter(pl.col("start") < first, kind="init"))
        )
    spent["evaluation"] = clock.claim(*spans_of(others))
    timed = [p for p in run.main_processes if p.basis == "recorded" and run.kind]
    lasts = dict(
        run.steps.filter(pl.col("kind") != "input").group_by("process").agg(END.max()).iter_rows()
    )
    endings = [
        (lasts[p.index], p.end - lasts[p.index]) for p in timed if p.index in lasts and not p.live
    ]
    spent["finish"] = clock.claim(*intervals(endings))
    spent["python"] = clock.claim(*intervals([(p.start, p.end - p.start) for p in timed]))
    down = [(one.stopped, one.downtime) for one in run.restarts]
    spent["downtime"] = clock.claim(*intervals(down))
    spent["unknown"] = clock.claim(*intervals([(run.start, run.end - run.start)]))
    if run.kind == "input":
        spent["input"], spent["compute"] = spent["input"] + spent["compute"], 0
    is_extrapolated = bool(shares["input"]) and not is_input_timed(run)
    parts = [
        Share(part, _label(run, part), float(ns) / 1e9, _basis(run, part, is_extrapolated))
        for part, ns in spent.items()
        if ns > 0
    ]
    return Budget((end - start) / 1e9, parts)


def _share_between(steps: pl.DataFrame, start: int, end: int) -> NDArray[np.float64]:
    """The share of each step that lies between two times."""
    first, last = spans_of(steps)
    inside = np.clip(last, start, end) - np.clip(first, start, end)
    return np.asarray(inside / np.maximum(last - first, 1))


def _tracing_cost(steps: pl.DataFrame) -> Ints:
    """How much longer each step took than the untraced ones around it."""
    untraced = pl.when(~pl.col("traced") & ~pl.col("warmup")).then("duration")
    around = pl.max_horizontal(untraced.forward_fill(), untraced.backward_fill())
    extra = (pl.col("duration") - around).fill_null(0).clip(lower_bound=0)
    return steps.select(extra).to_series().to_numpy()


def _before_first_steps(run: Run) -> tuple[Ints, Ints]:
    """Returns the time before the first step of each recorded process and each new model's fit."""
    firsts = dict(run.main_steps.group_by("process").agg(pl.col("start").min()).iter_rows())
    models = run.main_steps.filter("warmup").select("fit", "start").iter_rows()
    begins = {fit.number: fit.start for fit in run.fits}
    return intervals(
        [
            (begins[fit], start - begins[fit])
            for fit, start in models
            if begins.get(fit, start) < start and run.recorded
        ]
        + [
            (process.start, firsts.get(process.index, process.end) - process.start)
            for process in run.main_processes
            if process.basis == "recorded"
            and (process.index in firsts or (process.live and not firsts))
        ]
    )


def _label(run: Run, part: str) -> str:
    if part == "compute" and any(process.whole for process in run.main_processes):
        return "Steps, with the Python between them"
    if part == "compute" and all(process.basis == "traced" for process in run.main_processes):
        return "Traced steps"
    return LABELS[part]


def _basis(run: Run, part: str, waits_extrapolated: bool) -> Basis:
    if part == "saves":
        return "bounded" if any(save.basis == "bounded" for save in run.saves) else "measured"
    if part == "downtime" and not all(p.basis == "recorded" for p in run.main_processes):
        return "bounded"  # plain logs start after their process does, and end before it
    if part in ("compute", "repeated") and any(
        process.basis == "estimated" for process in run.main_processes
    ):
        return "estimated"
    if part == "recorder" and lingering(run).sum():
        return "estimated"
    waited = {process.waited.get(run.kind or "") for process in run.main_processes}
    if part in ("compute", "python") and waited & {"rarely", "never"}:
        return "estimated"
    if part in ("input", "compute") and waits_extrapolated and not run.main_steps["traced"].all():
        return "extrapolated"
    return "measured"
