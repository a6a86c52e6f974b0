"""A worker that holds up the others, in logs that have no times of each step's collectives."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np
import polars as pl

from ..analysis.layers import COUNTED, wall_of, with_ops
from ..analysis.selection import LENGTH, main_windows, sample
from ..analysis.steps import known_steps, steady
from ..ledger.build import TRAINING
from ..model import units
from ..model.intervals import union
from ..model.rows import ROW_OF_CATEGORY
from ..remedies.fix import Fix
from ..store.run import Run
from .claims import Books
from .finding import Cause, Focus

_SHARE = 0.25  # of a step
_IN_STEP = 0.15  # workers whose step times differ by more are not waiting for each other


def straggler(run: Run, books: Books) -> Iterator[Cause]:
    """One worker is slow, and the others wait for it.

    Synchronous workers all have the same step time, so the slow one is the one that doesn't wait.
    """
    own, period = _by_process(run)
    if len(own) < 2:
        own, period = _by_task(run)
    if len(own) < 2:
        return
    slow = max(own, key=own.__getitem__)
    others = median(ns for name, ns in own.items() if name != slow)
    lag = own[slow] - others
    if lag < _SHARE * period:
        return
    claim = books.take(TRAINING, most=lag * known_steps(run) / 1e9)
    yield Cause(
        subject=slow,
        rank=next((one.rank for one in run.processes if one.host == slow), None),
        summary=f"The other workers wait {units.duration(lag / 1e9)} a step for {slow}: {claim}.",
        claim=claim,
        evidence=f"Steps come every {units.duration(period / 1e9)}. {slow} is busy with work of "
        f"its own for {units.duration(own[slow] / 1e9)} of that, and the others for "
        f"{units.duration(others / 1e9)}; they spend the rest waiting.",
        fix=Fix(
            f"Find what {slow} does that the others don't: a larger shard, slower input, logging "
            "or evaluation that only it runs, or other load on its machine. To find out, run a "
            "report on it alone, with `--rank`."
        ),
        focus=Focus("steps"),
    )


def _by_process(run: Run) -> tuple[dict[str, float], float]:
    """Each worker's time outside of waiting for the others, and the time from step to step."""
    own, periods, traced = {}, [], {}
    for process in run.processes:
        steps = run.all_steps.filter(process=process.index, kind=run.kind or "")
        beside = any(
            p.start < process.end and process.start < p.end
            for p in run.processes
            if p.main != process.main
        )
        if len(steps) < 3 or not beside or process.whole:
            continue
        steps = steady(
            steps.with_columns(period=pl.col("start").diff().shift(-1)).drop_nulls("period")
        )
        period, duration = (
            float(np.median(steps[name] / steps["count"])) for name in ("period", "duration")
        )
        name = process.host if process.host not in own else f"{process.host} #{process.index}"
        periods.append(period)
        own[name] = period - duration
        windows = main_windows(run).filter(process=process.index, warmup=False)
        if len(windows):
            work = wall_of(run, windows, None) - wall_of(
                run, windows, ROW_OF_CATEGORY["communication"]
            )
            traced[name] = min(float(np.median(work)), duration)
    if not periods or max(periods) > (1 + _IN_STEP) * min(periods):
        return {}, 0
    if traced.keys() == own.keys():
        own = {name: between + traced[name] for name, between in own.items()}
    return own, median(periods)


def _by_task(run: Run) -> tuple[dict[str, float], float]:
    """Like `_by_process`, but from the traces of one session that spans several workers."""
    found = (
        re.match(r"/job:(?!ps|localhost)(\w+)/replica:\d+/task:(\d+)", lane.device)
        for lane in run.spans.lanes
    )
    tasks = [f"{task[1]}:{task[2]}" if task else None for task in found]
    windows = sample(run).windows.filter(warmup=False).tail(5)
    if len(set(tasks) - {None}) < 2 or windows.is_empty():
        return {}, 0
    busy: dict[str, list[float]] = defaultdict(list)
    for window, start, end in windows.select("window", "start", "end").iter_rows():
        spans = with_ops(
            run, pl.concat(run.spans.exactly(start, end)).filter(COUNTED, window=window), "category"
        )
        spans = spans.filter(pl.col("category") != "communication")
        spans = spans.with_columns(task=pl.Series(tasks, dtype=pl.String).gather(spans["lane"]))
        for (task,), mine in spans.drop_nulls("task").group_by("task"):
            first, last = union(
                mine["start"].to_numpy(), (mine["start"] + mine["duration"]).to_numpy()
            )
            busy[str(task)].append(float((last - first).sum()))
    if any(len(times) < len(windows) for times in busy.values()):
        return {}, 0  # the workers traced different steps
    return {task: median(times) for task, times in busy.items()}, windows.select(
        LENGTH.median()
    ).item()
