"""The only changes that merging makes to an event: its ids, its lane and its time."""

from __future__ import annotations

import zlib
from collections import defaultdict
from typing import Any

from ..formats.events import REFERENCES, Event, encode, to_ns, to_us
from ..formats.outline import Outline
from ..model.nesting import Shelves, enclosing
from .jobs import SHELF, Chunk, Survey

Lane = tuple[Any, Any]


def numeric_tid(tid: int | str | None) -> int:
    """Viewers differ over tids that are strings, so those become numbers, and threads' names."""
    return zlib.crc32(tid.encode()) % SHELF if isinstance(tid, str) else tid or 0


def frame_prefix(survey: Survey) -> str:
    """Keeps the ids of one capture's `stackFrames` apart from another's."""
    return "" if survey.form == "merged" else f"{zlib.crc32(encode(survey.fingerprint)):x}:"


class Ids:
    """Numbers a capture's flow, async and object ids from a base that no other capture has."""

    def __init__(self, base: int) -> None:
        self._base = base
        self._numbers: dict[Any, int] = {}

    def renumber(self, events: list[Event]) -> None:
        numbers, base = self._numbers, self._base
        for event in [event for event in events if event.id is not None]:
            event.id = numbers.setdefault(event.id, base + len(numbers))

    def number(self, old: Any) -> int:
        key = old if isinstance(old, int | str) else encode(old)
        return self._numbers.setdefault(key, self._base + len(self._numbers))


class Rewriter:
    """Rewrites the events of one placement in place, batch by batch."""

    def __init__(self, chunk: Chunk, shape: Outline, ids: Ids, frames: str) -> None:
        self.chunk, self._ids, self._frames = chunk, ids, frames
        self._named_threads = any(isinstance(tid, str) for _, tid in shape.lanes)
        self._shelves: dict[Lane, Shelves] = defaultdict(Shelves)
        self._spare_tids: dict[Lane, list[int]] = defaultdict(list)
        self._taken = {(pid, numeric_tid(tid)) for pid, tid in shape.lanes}

    def rewrite(self, events: list[Event], whole: bool) -> None:
        """`whole` says that these are all of the capture's events."""
        placement = self.chunk.placement
        spans = [event for event in events if event.ph == "X" and event.ts is not None]
        self.chunk.events += len(events)
        self.chunk.spans += len(spans)
        self._separate(events, spans, _crowded(spans) if whole else None)
        if placement.lift or self._named_threads:
            for event in events:
                event.tid = numeric_tid(event.tid) + placement.lift
        pids = placement.pids
        for event in events:
            event.pid = pids.get(event.pid, event.pid)  # a jq filter may make one up
        if shift := to_us(placement.shift):
            for event in events:
                if event.ts is not None:
                    event.ts += shift
        self._ids.renumber(events)
        if any(hasattr(kind, key) for kind in set(map(type, events)) for key in REFERENCES):
            for event in events:
                self._rare_ids(event)

    def _separate(self, events: list[Event], spans: list[Event], crowded: set[Lane] | None) -> None:
        """Moves spans that partly overlap another to a spare lane, with the arrows on them."""
        if crowded is not None and not crowded:
            return
        by_lane: dict[Lane, list[Event]] = defaultdict(list)
        for span in spans:
            if crowded is None or (span.pid, span.tid) in crowded:
                by_lane[span.pid, span.tid].append(span)
        arrows: dict[Lane, list[Event]] = defaultdict(list)
        for event in events:
            if event.ph in ("s", "t", "f") and event.ts is not None:
                arrows[event.pid, event.tid].append(event)
        for lane, mine in by_lane.items():
            starts = [to_ns(span.ts) for span in mine]
            ends = [at + to_ns(span.dur or 0) for at, span in zip(starts, mine, strict=True)]
            moved = self._shelves[lane].place(starts, ends)
            for index, shelf in moved.items():
                mine[index].tid = self._spare(lane, shelf)
            if moved:
                holders = enclosing(starts, ends, [to_ns(arrow.ts) for arrow in arrows[lane]])
                for arrow, holder in zip(arrows[lane], holders, strict=True):
                    if holder is not None:
                        arrow.tid = mine[holder].tid

    def _spare(self, lane: Lane, shelf: int) -> int:
        pid, tids = lane[0], self._spare_tids[lane]
        while len(tids) < shelf:
            tid = tids[-1] if tids else numeric_tid(lane[1])
            while (pid, tid) in self._taken or tid == numeric_tid(lane[1]):
                tid += SHELF
            self._taken.add((pid, tid))
            tids.append(tid)
            self.chunk.spare_lanes[pid, tid] = lane[1], len(tids)
        return tids[shelf - 1]

    def _rare_ids(self, event: Any) -> None:
        if getattr(event, "bind_id", None) is not None:
            event.bind_id = self._ids.number(event.bind_id)
        if isinstance(getattr(event, "id2", None), dict):
            event.id2 = {scope: hex(self._ids.number(old)) for scope, old in event.id2.items()}
        for key in ("sf", "esf"):
            if getattr(event, key, None) is not None:
                setattr(event, key, f"{self._frames}{getattr(event, key)}")


def _crowded(spans: list[Event]) -> set[Lane]:
    """The lanes whose spans don't simply follow one another: the only ones that need sorting."""
    reach: dict[Lane, Any] = {}
    crowded = set()
    for span in spans:
        lane, start = (span.pid, span.tid), span.ts
        if start < reach.get(lane, start):
            crowded.add(lane)
        reach[lane] = start + (span.dur or 0)
    if any(type(end) is not int for end in reach.values()):
        return set(reach)  # rounding to nanoseconds can make neighbours overlap
    return crowded
