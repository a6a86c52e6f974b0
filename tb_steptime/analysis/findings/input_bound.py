"""Steps wait for their input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from ...model import records, units
from ...store.run import Run
from .. import fixes
from ..pipeline import Stage, pipeline
from ..stacks import culprit
from ..steps import coverage
from ..waiting import step_waits, traced_waits
from .finding import WORTH_TELLING, Finding, Focus, explained, severity, training_seconds

ID = "input-bound"
_SHARE = 0.15


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    steps = step_waits(run)
    if steps.is_empty():
        return
    fetches = run.steps.filter(kind="input", warmup=False)
    inside, between = float(steps["wait"].sum()), float(fetches["duration"].sum())
    if run.kind == "input":
        inside = 0
    elif all(process.basis == "traced" for process in run.main_processes):
        inside = max(inside, float(traced_waits(run)["wait"].sum()))  # also between its steps
    waited = (inside + between) / 1e9
    share = min(waited / max(training_seconds(run), 1e-9), 1)
    cost = waited * coverage(run)
    if any(record.what == "datasets" for record in run.records(records.Growth)):
        cost -= explained(earlier, "graph-growth")
    if share < _SHARE or cost < max(WORTH_TELLING, waited / 2):
        return

    found = pipeline(run)
    stage = found.slowest
    subject = str(fetches["name"].mode().sort()[0]) if len(fetches) else "IteratorGetNext"
    where = None
    if stage:
        subject, where = stage.function or stage.name, stage.where
    python = culprit(record for record in run.records(records.Stacks) if record.during == "input")
    if python and (stage is None or stage.runs_python):
        subject, where = python.function, python.where
    lasting = _lasts(steps, fetches)
    evidence = _evidence(run, waited, extrapolated=inside > between)
    evidence += "" if lasting else " Only the early steps do, as when a cache fills."
    fix, code = fixes.for_slow_input(run, found)
    yield Finding(
        id=ID,
        subject=subject,
        summary=f"Training waits for input {units.percent(share)} of the time, "
        f"{units.duration(cost)} in all"
        + (f"; the bottleneck is `{subject}`." if stage or python else "."),
        cost_s=cost,
        severity=severity(run, cost, _SHARE) if lasting else "info",
        where=where,
        evidence=evidence + (_about(stage) if stage else ""),
        fix=fix,
        fix_code=code,
        focus=Focus("pipeline"),
    )


def _lasts(steps: pl.DataFrame, fetches: pl.DataFrame) -> bool:
    """Waiting that has ended by the second half of the steps is warm-up."""
    later = steps[len(steps) // 2 :]
    fetching = fetches.filter(pl.col("start") >= later["start"][0])["duration"].sum()
    waited = float(later["wait"].sum()) + float(fetching)
    return waited >= _SHARE * float(later["duration"].sum()) or steps["traced"].all()


def _evidence(run: Run, waited: float, extrapolated: bool) -> str:
    steps = int(run.main_steps["count"].sum())
    text = f"A step waits {units.duration(waited / steps)} on average"
    if extrapolated and not (run.main_steps["traced"].all() and coverage(run) == 1):
        traced = traced_waits(run)
        share = float(traced["wait"].sum()) / float(traced["length"].sum())
        text += (
            f", extrapolated to {round(steps * coverage(run)):,} steps from "
            f"{units.counted(len(traced), 'traced step')} that waited {units.percent(share)} "
            "of their time"
        )
    return text + "."


def _about(stage: Stage) -> str:
    name = f"{stage.name} ({stage.function})" if stage.function else stage.name
    ops = f", mostly in {', '.join(op.type for op in stage.ops)}" if stage.ops else ""
    work = units.duration(stage.own_us / 1e6)
    return f" The slowest stage is {name}, with {work} of work for each step{ops}."
