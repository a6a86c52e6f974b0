"""What a mechanism finds, and the finding that the user gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from ..remedies.fix import Fix
from ..store.run import Run
from .claims import Books, Claim

Severity = Literal["fault", "info"]


class Focus(Struct, frozen=True):
    """Where the tab shows the evidence."""

    panel: Literal["steps", "layers", "saves", "pipeline", "timeline", "code", "ranks", "memory"]
    start: float | None = None
    end: float | None = None
    layer: str | None = None
    save: int | None = None
    scope: str | None = None
    """Set if the finding is not about the whole run, such as "fit 2"."""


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
    rank: int | None = None
    """The one rank that is its cause, if there is one."""
    evidence: str
    fix: str = ""
    fix_code: str | None = None
    focus: Focus


class Cause(Struct, frozen=True, kw_only=True):
    """A finding as its mechanism gives it: with its claim on the ledger, and the fix's edit."""

    subject: str
    summary: str
    evidence: str
    claim: Claim | None = None
    severity: Severity | None = None
    """By default, the size of the claim decides."""
    explains_memory: bool = False
    """Whether it also accounts for memory that grows."""
    where: str | None = None
    """The line at fault, unless the fix has a line of its own."""
    rank: int | None = None
    seen_by: Run | None = None
    """The run of a late rank, whose own finding at that line has the fix."""
    focus: Focus = Focus("code")
    fix: Fix = Fix()

    @property
    def seconds(self) -> float:
        """The cost is net of what would remain after the fix."""
        return float(self.claim.seconds * self.fix.saves) if self.claim else 0

    def finding(self, name: str, severity: Severity) -> Finding:
        return Finding(
            id=name,
            subject=self.subject,
            summary=self.summary,
            cost_s=self.seconds,
            severity=severity,
            where=self.fix.where or self.where,
            rank=self.rank,
            evidence=self.evidence,
            fix=self.fix.advice,
            fix_code=self.fix.code,
            focus=self.focus,
        )


Find = Callable[[Run, Books], Iterable[Cause]]


def info_unless(condition: object) -> Severity | None:
    return None if condition else "info"
