"""Arrows that tie each collective together: from each rank that waited, to the last to come."""

from __future__ import annotations

from itertools import count

from ..formats.chrome.events import Event, to_us
from ..model.collectives import Call, Party, meetings
from .plan import Cut, Plan
from .rewrite import numeric_tid

_FIRST_ID = 1 << 52  # above the inputs' ids, and exact as a float
_INSIDE_NS = 1000


class _Arrow(Event, gc=False):
    bp: str | None = None


def links(plan: Plan, shortest: int) -> list[tuple[int, Event]]:
    """Each event with the index of its part of the plan. Spans under `shortest` are left out."""
    parties = [Party(one.survey.run, one.host, one.marks, _calls(one)) for one in plan.parts]
    found: list[tuple[int, Event]] = []
    ids = count(_FIRST_ID)

    def add(kind: str, number: int, at: int, call: Call, time: int) -> None:
        place = plan.parts[at].placement
        lane = place.pids[call.pid], numeric_tid(call.tid) + place.lift
        event = _Arrow(kind, "collective", call.name, *lane, to_us(time), id=number)
        event.bp = "e" if kind == "f" else None
        found.append((at, event))

    for meeting in meetings(parties):
        arrivals = []
        for at, call in meeting:
            if (length := call.end - call.start) >= max(shortest, 1):
                start = call.start + plan.parts[at].placement.shift
                arrivals.append((start, start + _INSIDE_NS * (length > _INSIDE_NS), at, call))
        arrivals.sort(key=lambda one: one[:2])
        for start, time, at, call in arrivals[:-1]:
            last_start, last_time, last, own = arrivals[-1]
            if start < last_start and time < last_time:  # viewers draw arrows only forwards
                number = next(ids)
                add("s", number, at, call, time)
                add("f", number, last, own, last_time)
    return found


def _calls(part: Cut) -> list[Call]:
    return [
        call
        for call in part.survey.calls
        if (part.start is None or part.start <= call.start)
        and (part.end is None or call.start < part.end)
    ]
