"""The only changes that merging makes to an event: its ids, its lane and its time."""

from __future__ import annotations

import zlib
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from ..formats.chrome.batch import Batch, Lane
from ..formats.chrome.events import REFERENCES, Event, encode, to_us
from ..model.identity import Fingerprint
from ..model.intervals import Ints
from ..model.nesting import Shelves, enclosing
from .jobs import SHELF, Chunk


def numeric_tid(tid: int | str | None) -> int:
    """Returns a tid as a number.

    Viewers disagree on string tids, so a string is hashed, and becomes the thread's name.
    """
    return zlib.crc32(tid.encode()) % SHELF if isinstance(tid, str) else tid or 0


def frame_prefix(form: str, fingerprint: Fingerprint) -> str:
    """Returns a prefix that makes the ids of a capture's `stackFrames` unique."""
    return "" if form == "merged" else f"{zlib.crc32(encode(fingerprint)):x}:"


class Ids:
    """Renumbers a capture's flow, async and object ids so that no other capture shares them.

    Small integers, which most producers use, are only shifted. Other ids get the numbers after
    them.
    """

    def __init__(self, base: int, small: int) -> None:
        self._base, self._small = base, small
        self._numbers: dict[Any, int] = {}

    def number(self, old: Any) -> int:
        if type(old) is int and 0 <= old < self._small:
            return self._base + old
        key = old if isinstance(old, int | str) else encode(old)
        return self._numbers.setdefault(key, self._base + self._small + len(self._numbers))


class Rewriter:
    """Changes the events of one placement, batch by batch."""

    def __init__(self, chunk: Chunk, ids: Ids) -> None:
        self.chunk, self._ids = chunk, ids
        self._shelves: dict[Lane, Shelves] = defaultdict(Shelves)
        self._spare_tids: dict[Lane, list[int]] = defaultdict(list)
        self.taken: set[Lane] = set()
        """The lanes that cannot serve as spare ones."""
        self.names_frames = False
        """Whether any event has needed the prefix for its frames."""

    def rewrite(self, batch: Batch, frames: str) -> list[Event]:
        """Changes the events in place, and returns them in order. `batch` holds no metadata."""
        placement, events = self.chunk.placement, batch.events
        self.chunk.events += len(events)
        self.chunk.spans += int(np.count_nonzero(batch.is_span))
        lanes, lane = self._separate(batch)
        lift, pids = placement.lift, placement.pids
        lanes = [  # jq may add a new pid
            (pids.get(pid, pid), None if tid is None and not lift else numeric_tid(tid) + lift)
            for pid, tid in lanes
        ]
        for event, at in zip(events, lane.tolist(), strict=True):
            event.pid, event.tid = lanes[at]
            if event.id is not None:
                event.id = self._ids.number(event.id)
        if shift := placement.shift:
            starts = batch.columns.start[batch.columns.timed].tolist()
            for event, start in zip(batch.select(batch.columns.timed), starts, strict=True):
                event.ts = to_us(start + shift)
        if any(hasattr(kind, key) for kind in set(map(type, events)) for key in REFERENCES):
            for event in events:
                self._rare_ids(event, frames)
        return _start_arrows_first(batch)

    def _separate(self, batch: Batch) -> tuple[list[Lane], Ints]:
        """Moves spans that partly overlap another to a spare lane, with the arrows on them.

        Returns the lanes, with the spare ones, and an index into them for each event.
        """
        columns, lanes, lane = batch.columns, list(batch.columns.lanes), batch.columns.lane.copy()
        arrows: dict[int, Ints] | None = None
        for own, rows in _by_lane(batch, np.flatnonzero(batch.is_span)).items():
            starts = columns.start[rows]
            ends = starts + columns.duration[rows]
            moved = self._shelves[lanes[own]].place(starts, ends)
            if not moved:
                continue
            spare = {
                shelf: len(lanes) + at for at, shelf in enumerate(dict.fromkeys(moved.values()))
            }
            lanes += [(lanes[own][0], self._spare(lanes[own], shelf)) for shelf in spare]
            lane[rows[list(moved)]] = [spare[shelf] for shelf in moved.values()]
            if arrows is None:
                arrows = _by_lane(batch, np.flatnonzero(batch.in_phases("stf") & columns.timed))
            if own in arrows:
                times = columns.start[arrows[own]].tolist()
                holders = enclosing(starts.tolist(), ends.tolist(), times)
                lane[arrows[own]] = [own if at is None else lane[rows[at]] for at in holders]
        return lanes, lane

    def _spare(self, lane: Lane, shelf: int) -> int:
        pid, tids = lane[0], self._spare_tids[lane]
        while len(tids) < shelf:
            tid = tids[-1] if tids else numeric_tid(lane[1])
            while (pid, tid) in self.taken or tid == numeric_tid(lane[1]):
                tid += SHELF
            self.taken.add((pid, tid))
            tids.append(tid)
            self.chunk.spare_lanes[pid, tid] = lane[1], len(tids)
        return tids[shelf - 1]

    def _rare_ids(self, event: Any, frames: str) -> None:
        if getattr(event, "bind_id", None) is not None:
            event.bind_id = self._ids.number(event.bind_id)
        if isinstance(getattr(event, "id2", None), dict):
            event.id2 = {scope: hex(self._ids.number(old)) for scope, old in event.id2.items()}
        for key in ("sf", "esf"):
            if getattr(event, key, None) is not None:
                setattr(event, key, f"{frames}{getattr(event, key)}")
                self.names_frames = True


def _start_arrows_first(batch: Batch) -> list[Event]:
    """The events, with an arrow's end moved after its start if both are at one time.

    Kineto lists the end first, and Perfetto would then drop the arrow.
    """
    phase, time = batch.columns.phase, batch.columns.start
    is_start, is_end = phase == ord("s"), phase == ord("f")
    shared = set(time[is_start].tolist()).intersection(time[is_end].tolist())
    if not shared:
        return batch.events
    ends: dict[Any, int] = {}
    is_early = np.zeros(len(batch), dtype=bool)
    for row in np.flatnonzero((is_start | is_end) & np.isin(time, list(shared))).tolist():
        event = batch.events[row]
        key = str(event.cat), event.id, event.ts
        if event.ph == "f":
            ends[key] = row
        elif key in ends:
            is_early[ends[key]] = True
    return batch.select(~is_early) + batch.select(is_early)


def _by_lane(batch: Batch, rows: Ints) -> dict[int, Ints]:
    """Splits `rows` by lane, with the lanes in order of appearance."""
    lane = batch.columns.lane[rows]
    # NumPy sorts small integers in linear time.
    rows = rows[
        np.argsort(lane.astype(np.min_scalar_type(len(batch.columns.lanes))), kind="stable")
    ]
    ends = np.cumsum(np.bincount(lane)).tolist()
    found = [(rows[a], at, a, b) for at, (a, b) in enumerate(pairwise([0, *ends])) if a < b]
    return {at: rows[start:end] for _, at, start, end in sorted(found)}
