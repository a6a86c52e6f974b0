"""What a finding is, and when one counts as a fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ...edits.script import Edit
from ...model.intervals import Spans, length, union
from ...store.run import Run, remembered
from ...store.schemas import END
from ..fixes import Fix
from ..samples import Spent, spent_in
from ..selection import LENGTH, sample
from ..steps import coverage

Severity = Literal["fault", "info"]
SECONDS = 1.0
"""By default, a fault costs at least this many seconds."""
_MOST = 0.45
WORTH_TELLING = 0.2
"""Below this many seconds, most rules stay silent."""


class Focus(Struct, frozen=True):
    """Where the tab shows the evidence."""

    panel: Literal["steps", "layers", "saves", "pipeline", "timeline", "code"]
    start: float | None = None
    end: float | None = None
    layer: str | None = None
    save: int | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """A cause of lost time."""

    id: str
    subject: str
    summary: str
    cost_s: float
    """The seconds lost in this run."""
    severity: Severity
    where: str | None = None
    """`file:line` in the user's code."""
    evidence: str
    fix: str = ""
    fix_code: str | None = None
    focus: Focus


class Found(NamedTuple):
    finding: Finding
    edit: Edit | None = None


def with_fix(finding: Finding, fix: Fix) -> Found:
    return Found(replace(finding, fix=fix.advice, fix_code=fix.code), fix.edit)


def working_spans(run: Run) -> Spans:
    """From the end of each process's first step to the end of its last, training or not."""
    steps = run.steps.filter(~pl.col("kind").is_in(["init", "input", "other"]))
    each = steps.group_by("process").agg(first=END.min(), last=END.max())
    return union(each["first"].to_numpy(), each["last"].to_numpy())


def working_seconds(run: Run) -> float:
    return max(length(working_spans(run)) / 1e9, 1e-9)


@remembered
def spent_working(run: Run) -> list[Spent]:
    return spent_in(run, working_spans(run))


def in_steps(run: Run, wall_us: float) -> float:
    """Extrapolates wall time in one traced step to seconds over the whole run."""
    chosen = sample(run)
    if chosen.kind != run.kind or not chosen.steps:
        return 0
    steps = run.main_steps.filter(model=chosen.windows["model"][0], warmup=False)
    share = wall_us * 1000 * chosen.steps / max(chosen.windows.select(LENGTH.sum()).item(), 1)
    return float(share * float(steps["duration"].sum()) * coverage(run) / 1e9)


def _grade(cost_s: float, least_s: float, has_its_share: bool) -> Severity:
    return "fault" if cost_s >= least_s and has_its_share else "info"


def graded(share: float, cost_s: float, least_share: float, least_s: float = SECONDS) -> Severity:
    """Grades by share and seconds. A cause that takes about half the time needs fewer seconds."""
    least_s = min(max(least_s / 2, SECONDS), least_s) if share >= _MOST else least_s
    return _grade(cost_s, least_s, share >= least_share)


def training_seconds(run: Run) -> float:
    """From the end of warm-up to the end of the last step or save, process by process."""
    total = 0
    for process in run.main_processes:
        steps = run.main_steps.filter(process=process.index)
        if len(steps):
            ends = steps.select(END).to_series()
            first = ends[0] if steps["warmup"][0] else steps["start"][0]
            saved = [
                s.start + (s.duration or 0) for s in run.saves if s.start and s.start <= process.end
            ]
            total += max(ends[-1], *saved, first) - first
    return total / 1e9


def severity(run: Run, cost_s: float, share: float, seconds: float = SECONDS) -> Severity:
    """A fault costs at least `seconds`, and at least `share` of the training time."""
    return _grade(cost_s, seconds, cost_s >= share * training_seconds(run))


def explained(earlier: Sequence[Finding], *ids: str) -> float:
    """The seconds that earlier findings with these ids account for."""
    return sum(finding.cost_s for finding in earlier if finding.id in ids)
