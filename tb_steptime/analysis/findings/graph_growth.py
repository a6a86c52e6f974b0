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
from ..samples import line_texts
from ..selection import sample
from .finding import Finding, Focus, Found, severity, with_fix
from .memory_growth import growth_after_warmup
from .trend import trend

ID = "graph-growth"
NEEDS = ("recorder",)
_REPEATS = 3  # a line that adds ops once or twice is setting something up


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Found]:
    lines: dict[tuple[str, str | None], list[records.Growth]] = defaultdict(list)
    for record in run.records(records.Growth):
        lines[record.what, record.where].append(record)
    repeated = [found for found in lines.values() if _most_passes(found) >= _REPEATS]
    if not repeated:
        return
    worst = max(repeated, key=lambda found: sum(record.added for record in found))
    models_per_graph = len({fit.model for fit in run.fits}) / len({r.graph for r in worst})
    if worst[0].what == "ops" and models_per_graph >= _REPEATS:
        yield _models_pile_up(run, [found[0] for found in repeated])
        return
    what, where = worst[0].what, worst[0].where
    functions = list(dict.fromkeys(name for record in worst for name in record.functions))
    function = worst[0].function if len(functions) <= 1 else None  # a line may make several calls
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
            f"The time from step to step was {units.duration(pace.median[0] / 1e9)} at first and "
            f"{units.duration(pace.median[-1] / 1e9)} at the end."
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
    finding = Finding(
        id=ID,
        subject=function or where or "the loop",
        summary=f"{f'`{function}`' if function else where or 'The loop'} adds "
        f"{units.counted(round(added / times), noun)} on every "
        f"pass, which has cost {units.duration(cost)} and keeps growing.",
        cost_s=cost,
        severity=severity(run, cost, 0.05),
        where=where,
        evidence=" ".join(evidence),
        focus=Focus("steps"),
    )
    wheres = [found[0].where for found in repeated]
    yield with_fix(finding, fixes.for_growth(what, where, line_texts(run).get(where or ""), wheres))


def _most_passes(line: list[records.Growth]) -> int:
    """The most passes in which a line added to any one graph. A new graph starts small again."""
    passes = Counter[int | None]()
    for record in line:
        passes[record.graph] += record.steps
    return max(passes.values())


def _models_pile_up(run: Run, growing: list[records.Growth]) -> Found:
    """Each new model is built in a graph that still contains all the earlier models."""
    ends = {fit.model: fit.end for fit in run.fits}
    each = np.diff(sorted(ends.values())) / 1e9
    # The second model is the first to be fully timed, and the first model already slows it.
    slope, first = np.polyfit(np.arange(1, len(each) + 1), each, 1)
    cost = (
        float(max(each.sum() - max(first, each[:2].min() / 2) * len(each), 0)) if slope > 0 else 0
    )
    fits = run.records(records.FitBegin)
    callers = [record.callers for record in growing]
    fix, where = fixes.for_piled_models(callers, fits[-1].callers if fits else callers[0])
    finding = Finding(
        id=ID,
        subject="models in one graph",
        summary=f"{len(ends):,} models are built in one graph, so each takes longer than the last. "
        f"That has cost about {units.duration(cost)}.",
        cost_s=cost,
        severity=severity(run, cost, 0.15),
        where=where or growing[0].where,
        evidence=f"Building and training the second model took {units.duration(each[0])}, and the "
        f"last {units.duration(each[-1])}. The cost is estimated from that trend; larger models "
        "would also raise it.",
        focus=Focus("steps"),
    )
    return with_fix(finding, fix)


def _first_runs(run: Run, drift_counted: bool) -> float:
    """The seconds that a session spends preparing the whole graph again for new fetches.

    Estimated as the duration of the calls that are made only once, minus their op time.
    """
    first = run.main_steps["start"].min()
    fresh = run.steps.filter(
        pl.col("start") > first,
        pl.col("name").is_unique(),
        ~pl.col("warmup"),
    )
    if len(fresh) < _REPEATS:
        return 0
    durations = fresh["duration"].to_numpy()
    if drift_counted:  # the growth is already counted, so cap at the early duration
        durations = durations.clip(max=np.median(durations[: len(fresh) // 16 + 1]))
    windows = sample(run).windows
    work = float(wall_of(run, windows, None).sum()) / max(len(windows), 1)
    useful = len(fresh.filter(kind=run.kind)) * work
    return max(float(durations.sum() - useful) / 1e9, 0)
