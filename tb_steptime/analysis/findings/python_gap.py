"""Time goes to Python between steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...model import records, units
from ...model.intervals import covered
from ...store.run import Run
from ...store.schemas import END
from ..stacks import culprit
from ..steps import intervals, known_steps, overhead_intervals, paced, save_intervals
from .finding import WORTH_TELLING, Finding, Focus, severity, training_seconds

ID = "python-gap"
_SHARE = 0.2


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    if not run.recorded or len(run.main_steps) < 2:
        return
    if any(process.waited.get(run.kind or "") == "never" for process in run.main_processes):
        return  # the gaps may be waits for the device
    loops = run.main_steps.group_by("process", "model").agg(first=END.min(), last=END.max())
    first, last = loops["first"].to_numpy(), loops["last"].to_numpy()
    compiles = intervals(
        [(record.start, record.duration_ns) for record in run.records(records.Compile)]
    )
    steps = run.steps["start"].to_numpy(), run.steps.select(END).to_series().to_numpy()
    busy = zip(steps, save_intervals(run), overhead_intervals(run), compiles, strict=True)
    gaps = float((last - first - covered(first, last, *map(np.concatenate, busy))).sum()) / 1e9
    samples = [
        record
        for record in run.records(records.Stacks)
        if record.during in ("gap", "gaps")
        and ((record.start < last) & (record.start + record.duration_ns > first + 1)).any()
    ]
    found = culprit(samples)
    cost = gaps * (found.share if found else 1)
    if growth := [finding for finding in earlier if finding.id == "graph-growth"]:
        if found and found.where == growth[0].where:
            return
        cost -= _grown(run)
    share = cost / max(training_seconds(run), 1e-9)
    if cost < WORTH_TELLING or share < _SHARE / 2:
        return
    subject = found.function if found else "Python"
    evidence = (
        f"{units.duration(gaps)} passed between steps, outside any save or call of TensorFlow: "
        f"{units.duration(gaps / known_steps(run))} for each step."
    )
    if found:
        evidence += (
            f" {units.percent(found.share)} of the stack samples taken then are in `{subject}`"
        )
        evidence += f", under the callback `{found.hook}`" if found.hook else ""
        evidence += f", mostly calling `{found.calls}`." if found.calls else "."
    hook = (found.hook if found else None) or subject
    counter = "epoch" if "on_epoch" in hook else "batch" if "_batch_" in hook else "step"
    yield Finding(
        id=ID,
        subject=subject,
        summary=f"`{subject}` takes {units.duration(cost)} between steps, {units.percent(share)} "
        "of the training time.",
        cost_s=cost,
        severity=severity(run, cost, _SHARE),
        where=found.where if found else None,
        evidence=evidence,
        fix="Nothing trains while it runs. Run it less often or on another thread, and if it "
        "prepares batches, move it into a prefetching input pipeline.",
        fix_code=f"if {counter} % 100 == 0:\n    ...  # what {subject} does now",
        focus=Focus("steps"),
    )


def _grown(run: Run) -> float:
    """The seconds by which gaps exceed the first ones, which a growing graph accounts for."""
    steps = paced(run).drop_nulls("period")
    gaps = (steps["period"] - steps["duration"]).to_numpy()
    early = np.median(gaps[: len(gaps) // 16 + 1]) if len(gaps) else 0
    return float(np.maximum(gaps - early, 0).sum()) / 1e9
