"""How much time tracing may still take.

An explicit budget is a share of the elapsed time, and applies at every moment. By default, tracing
may take 3% of the first minute. After that it may take 1%, minus the rest of the recorder's
overhead.
"""

from __future__ import annotations

from ..base.clock import SECOND

_MINUTE = 60 * SECOND
_EARLY_SHARE = 0.03
_LEAST_SHARE = 0.001  # steps so short that their hooks take the whole 1% still get a few traces
_HOOKS_NS = 180_000  # for each step of a real model, as `benchmarks/overhead.py` measures it
_RESERVE = 0.4  # the share of the allowance kept for traces after a new fit or a change of pace


class Allowance:
    def __init__(self, share: float, is_explicit: bool, start: int) -> None:
        self.share, self.is_explicit, self._start = share, is_explicit, start
        self.first_minute = (share if is_explicit else _EARLY_SHARE) * _MINUTE
        self.background_ns = 0
        """The CPU time of the recorder's own thread so far."""
        self._spent = 0  # by default, it starts again from 0 after the first minute
        self._is_early = True
        self._upkeep = self._early_upkeep = 0

    def age(self, now: int) -> int:
        return now - self._start

    def count_calls(self, now: int, calls: int) -> None:
        self._upkeep = calls * _HOOKS_NS + self.background_ns
        if self.age(now) < _MINUTE:
            self._early_upkeep = self._upkeep

    def spend(self, now: int, cost: int) -> None:
        self._earned(now)
        self._spent += cost

    def left(self, now: int, borrowing: bool = False) -> float:
        """With `borrowing`, the rest of the first minute counts as earned already."""
        earned = self._earned(now)
        if borrowing and self._is_early and not self.is_explicit:
            earned = self.first_minute
        return earned - self._spent

    def spare(self, now: int) -> float:
        """What is left for optional traces."""
        return (1 - _RESERVE) * self._earned(now) - self._spent

    def _earned(self, now: int) -> float:
        age = self.age(now)
        if self.is_explicit:
            return self.share * age
        if age < _MINUTE:
            return _EARLY_SHARE * age
        if self._is_early:
            self._is_early, self._spent = False, 0
        later = age - _MINUTE
        return max(self.share * later - (self._upkeep - self._early_upkeep), _LEAST_SHARE * later)
