"""A process had stopped making steps when it was ended, or has stopped by now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model import units
from ...store.run import Run
from ..endings import also, place, when, who
from .finding import Finding, Focus

ID = "stuck"
NEEDS = ("recorder",)
_THEN = {
    "killed": "Then it was killed, or its log is cut short.",
    "terminated": "Then it got SIGTERM.",
    "interrupted": "Then it was stopped with Ctrl-C.",
    "running": "It is still running.",
}


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    stuck = [one for one in run.endings if one.is_stuck]
    stuck = [one for one in stuck if not one.is_resumed] or stuck[-1:]
    if not stuck:
        return
    # The others may be waiting for the one that is furthest behind.
    first = min(stuck, key=lambda one: (one.step is not None, one.step, one.time - one.idle))
    verb = "has been" if first.how == "running" else "was"
    yield Finding(
        id=ID,
        subject=first.where or "no progress",
        summary=f"{who(first)} {verb} stuck for {units.duration(first.idle / 1e9)} {when(first)}"
        f"{place(first)}. {_THEN[first.how]}{also(stuck, first)}",
        cost_s=0,
        severity="info" if first.is_resumed else "fault",
        where=first.where,
        evidence="It finished no step and no save in that time."
        + (f" The stack samples are mostly at `{first.line}`." if first.line else ""),
        focus=Focus("code"),
    )
