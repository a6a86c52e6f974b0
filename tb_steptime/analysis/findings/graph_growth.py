"""Ops or dataset stages are added inside the training loop."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...store.run import Run
from .. import fixes
from ..layers import wall_of
from ..selection import sample
from .finding import Finding, Focus, severity
from .memory_growth import growth_after_warmup
from .trend import trend

ID = "graph-growth"
_REPEATS = 3  # a line that adds ops once or twice is setting something up


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    lines: dict[tuple[str, str | None], list[records.Growth]] = defaultdict(list)
    for record in run.records(records.Growth):
        lines[record.what, record.where].append(record)
    repeated = [found for found in lines.values() if sum(r.steps for r in found) >= _REPEATS]
    if not repeated:
        return
    worst = max(repeated, key=lambda found: sum(record.added for record in found))
    what, where, function = worst[0].what, worst[0].where, worst[0].function
    added, times = sum(r.added for r in worst), sum(r.steps for r in worst)
    types = sum((Counter(record.types) for record in worst), Counter[str]())
    noun = "op" if what == "ops" else "dataset stage"
    evidence = [
        f"{where or 'The loop'} added {units.counted(added, noun)} in {times:,} passes "
        f"({', '.join(f'{count:,} {name}' for name, count in types.most_common(4))})."
    ]
    pace, cost = trend(run), 0.0
    if pace:
        cost = pace.lost_s
        evidence.append(
            f"From one step to the next took {units.duration(pace.median[0] / 1e9)} at first "
            f"and {units.duration(pace.median[-1] / 1e9)} in the end."
        )
    building = sum(record.build_ns or 0 for found in repeated for record in found) / 1e9
    cost += building + (_first_runs(run, pace is not None) if what == "ops" else 0)
    saves = [s.duration / 1e9 for s in run.saves if s.kind == "save" and s.duration]
    if len(saves) > 2 and saves[-1] > 1.5 * min(saves[:2]):
        cost += sum(max(seconds - min(saves[:2]), 0) for seconds in saves[1:])
        evidence.append(
            f"Saves went from {units.duration(min(saves[:2]))} to {units.duration(saves[-1])}."
        )
    if (grown := growth_after_warmup(run)) > 10e6:
        evidence.append(f"Memory grew by {units.size(grown)}.")
    fix, code = fixes.for_growth(what, function)
    yield Finding(
        id=ID,
        subject=function or where or "the loop",
        summary=f"`{function or where}` adds {units.counted(round(added / times), noun)} on every "
        f"pass, which has cost {units.duration(cost)} and keeps growing.",
        cost_s=cost,
        severity=severity(run, cost, 0.05),
        where=where,
        evidence=" ".join(evidence),
        fix=fix,
        fix_code=code,
        focus=Focus("steps"),
    )


def _first_runs(run: Run, drift_counted: bool) -> float:
    """A session prepares the whole graph anew for fetches that it has not seen.

    That is nearly all of a call that is made only once, less the ops' own time.
    """
    first = run.main_steps["start"].min()
    fresh = run.steps.filter(
        pl.col("start") > first,
        pl.col("name").is_unique(),
        pl.col("kind") != "init",
        ~pl.col("warmup"),
    )
    if len(fresh) < _REPEATS:
        return 0
    durations = fresh["duration"].to_numpy()
    if drift_counted:  # then only the level at the start is left to count
        durations = durations.clip(max=np.median(durations[: len(fresh) // 16 + 1]))
    windows = sample(run).windows
    work = float(wall_of(run, windows, None).sum()) / max(len(windows), 1)
    useful = len(fresh.filter(kind=run.kind)) * work
    return max(float(durations.sum() - useful) / 1e9, 0)
