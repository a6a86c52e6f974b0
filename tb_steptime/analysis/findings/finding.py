"""What a finding is, and when one counts as a fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ...store.run import Run
from ...store.schemas import END

Severity = Literal["fault", "info"]
SECONDS = 1.0
"""A fault costs at least this."""
WORTH_TELLING = 0.2
"""Below this many seconds, most rules stay silent."""


class Focus(Struct, frozen=True):
    """Where the tab shows the evidence."""

    panel: Literal["steps", "layers", "saves", "pipeline", "timeline"]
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
    """Seconds of this run."""
    severity: Severity
    where: str | None = None
    """`file:line` in the user's code."""
    evidence: str
    fix: str
    fix_code: str | None = None
    focus: Focus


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
    """A fault costs some seconds, and some share of the time that training took."""
    return "fault" if cost_s >= seconds and cost_s >= share * training_seconds(run) else "info"


def explained(earlier: Sequence[Finding], *ids: str) -> float:
    """The seconds that earlier findings of some kinds account for."""
    return sum(finding.cost_s for finding in earlier if finding.id in ids)
