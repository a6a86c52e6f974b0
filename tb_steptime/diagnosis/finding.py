"""What a rule finds, and the finding that the user gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ..remedies.fix import Fix
from .cost import Cost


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
    severity: Literal["fault", "info"]
    where: str | None = None
    """`file:line` in the user's code."""
    evidence: str
    fix: str = ""
    fix_code: str | None = None
    focus: Focus


class Cause(Struct, frozen=True, kw_only=True):
    """A finding as its rule gives it: without the id, and with the fix's edit."""

    subject: str
    summary: str
    cost: Cost = Cost()
    where: str | None = None
    """The line at fault, unless the fix has a line of its own."""
    evidence: str
    focus: Focus = Focus("code")
    fix: Fix = Fix()

    def finding(self, rule: str) -> Finding:
        return Finding(
            id=rule,
            subject=self.subject,
            summary=self.summary,
            cost_s=self.cost.seconds,
            severity="fault" if self.cost.is_fault else "info",
            where=self.fix.where or self.where,
            evidence=self.evidence,
            fix=self.fix.advice,
            fix_code=self.fix.code,
            focus=self.focus,
        )


def explained(earlier: Sequence[Finding], *ids: str) -> float:
    """The seconds that earlier findings with these ids account for."""
    return sum(finding.cost_s for finding in earlier if finding.id in ids)
