"""Sums up the training thread's samples for the whole life of the process, by the user's lines."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Callable, Tuple

from ...base import frames
from ...base.clock import SECOND
from ...base.frames import Frame, Stack
from ...log.journal import Journal
from ...log.sources import Sources
from ..collectives import Moment
from . import calls
from .activities import Place, place_of
from .sampler import Sample

_Row = Tuple[str, Place, Stack]

_MOST_FRAMES = 10_000
"""In a log. After that, only the user's own are added, up to twice as many."""
_PAUSE_NS = SECOND // 10
_ID_BITS = (1 << 44) - 1
_AT_WORK = ("ops", "device", "eager", "input", "forward", "backward", "updating")
_ALLOCATING = ("collecting", "importing", "converting", "tracing", "compiling")
"""These cause their own collections, which are part of their cost."""
_NOWHERE = Place(None, None, "unsampled", None, None, None, None)


def _cut(stack: Stack, below: int) -> Stack:
    """Keeps only so many frames below the user's innermost."""
    depth = max((at for at, frame in enumerate(stack, start=1) if frame[3]), default=0)
    return stack[: depth + below]


_COARSER: tuple[tuple[int, Callable[[Place, Stack], tuple[Place, Stack]]], ...] = (
    (60, lambda place, stack: (place, _cut(stack, 4))),
    (100, lambda place, stack: (place, _cut(stack, 0))),
    (200, lambda place, stack: (place, ())),
    (250, lambda place, stack: (_NOWHERE, ())),
)
"""How many of a record's heaviest rows stay as they are, and what is kept of the others."""


class Lines:
    """`note` gets each sample outside a collective, with its time."""

    def __init__(
        self,
        journal: Journal,
        sources: Sources,
        start: int,
        note: Callable[[int, int, Moment], None],
    ) -> None:
        self._journal, self._sources, self._note = journal, sources, note
        self._born = self._start = self._last = start
        self._rows: Counter[_Row] = Counter()
        self._known: set[str] = set()
        self._lock = threading.RLock()

    def add(self, sample: Sample) -> bool:
        doing, chain = sample.doing, sample.chains.get(sample.doing.thread)
        with self._lock:
            unseen, self._last = sample.time - sample.ns - self._last, sample.time
            if unseen > _PAUSE_NS:  # the sampler was off
                self._rows["gap", _NOWHERE, ()] += unseen
            if chain is None or doing.during is None:
                self._note(sample.time, sample.ns, ("recorder", None, "unsampled", None))
                return False
            native, place = calls.innermost(chain), place_of(chain)
            stack = frames.stack(chain) + native
            if doing.is_communicating:
                place = place._replace(activity="communicating")
            elif doing.is_waiting:
                place = place._replace(activity="device")
            elif doing.is_first_run and place.activity == "ops":
                place = place._replace(activity="compiling")
            elif place.activity == "importing":
                stack = _cut(stack, 1)
            collecting = 0 if place.activity in _ALLOCATING else sample.collecting_ns
            if collecting:
                inferred = place._replace(activity="collecting", detail="unseen")
                self._rows[doing.during, inferred, stack] += collecting
                self._note(sample.time, collecting, (doing.during, place.where, "collecting", None))
            self._rows[doing.during, place, stack] += sample.ns - collecting
            if not doing.is_communicating:
                moment = doing.during, place.where, place.activity, place.call
                self._note(sample.time, sample.ns - collecting, moment)
            return place.activity not in _AT_WORK or collecting > 0

    def flush(self, final: bool) -> None:
        """Writes a `lines` record when one is due. The older the run, the longer its period."""
        with self._lock:
            length = self._last - self._start
            if not final and length < min((self._last - self._born) // 50, 60 * SECOND):
                return
            kept, self._rows = self._rows, Counter()
            start, self._start = self._start, self._last
        for most, coarser in _COARSER:
            for (during, place, stack), ns in kept.most_common()[most:]:
                kept[during, place, stack] -= ns
                kept[(during, *coarser(place, stack))] += ns
            kept = +kept
        new: dict[str, tuple[str | None, Frame]] = {}
        rows = []
        for (during, place, stack), ns in kept.items():
            self._sources.want(place.where)
            rows.append((during, ns, *place, self._intern(stack, new)))
        if new:
            self._journal.write("frames", frames=new)
        if rows:
            self._journal.write("lines", start=start, duration_ns=length, rows=rows)

    def _intern(self, stack: Stack, new: dict[str, tuple[str | None, Frame]]) -> str | None:
        """Returns the id of a stack's innermost frame, and adds the unwritten frames to `new`."""
        caller = None
        for frame in stack:
            _, file, line, is_users = frame
            key = f"{hash((caller, frame)) & _ID_BITS:x}"  # a run's processes share these ids
            if key not in self._known:
                if len(self._known) >= _MOST_FRAMES * (1 + is_users):
                    continue
                self._known.add(key)
                new[key] = caller, frame
                self._sources.want(f"{file}:{line}" if is_users else None)
            caller = key
        return caller
