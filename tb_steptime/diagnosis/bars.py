"""When a cost is a fault."""

from __future__ import annotations

from typing import NamedTuple

from ..analysis.steps import coverage
from .finding import Cause, Severity

WORTH_TELLING_S = 0.2
ONCE_S = 10
"""What is paid once says nothing about a longer run, so it is a fault only from here on."""


class Bar(NamedTuple):
    """A fault has this share of the training time, and these seconds."""

    share: float
    seconds: float
    is_always_told: bool = False

    def grade(self, cause: Cause) -> Severity | None:
        """None if it is not worth telling."""
        claim = cause.claim
        if claim is None:
            return cause.severity or "info"
        seconds = claim.seconds * coverage(claim.run)
        if claim.is_symptom or seconds < WORTH_TELLING_S:
            return "info" if self.is_always_told else None
        least = self.seconds / 2 if claim.share >= 2 * self.share else self.seconds
        least = ONCE_S if claim.is_paid_once else least
        is_worth_it = claim.share * cause.fix.saves >= self.share / 2
        if claim.share >= self.share and seconds >= least and is_worth_it:
            return cause.severity or "fault"
        return "info" if claim.share >= self.share / 2 or self.is_always_told else None


WASTE = Bar(0.1, 1)
"""For work that no one wants."""
MUCH = Bar(0.2, 2)
"""For work that every run has a little of."""
MOST = Bar(0.45, 1)
"""For work that may be intended, or whose cost is a rough estimate."""
