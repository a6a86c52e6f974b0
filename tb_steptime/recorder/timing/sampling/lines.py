"""Sums up the training thread's samples for the whole life of the process, by the user's lines."""

from __future__ import annotations

import threading
from collections import Counter

from ...base.clock import SECOND
from ...log.journal import Journal
from ...log.sources import Sources
from .activities import Place, place_of
from .sampler import Sample

_MOST_ROWS = 100
_AT_WORK = ("ops", "device", "eager", "input", "forward", "backward", "updating")
_NOWHERE = Place(None, None, "unsampled", None, None, None, None)


class Lines:
    def __init__(self, journal: Journal, sources: Sources, start: int) -> None:
        self._journal, self._sources = journal, sources
        self._born = self._start = self._last = start
        self._rows: Counter[tuple[str, Place]] = Counter()
        self._lock = threading.RLock()

    def add(self, sample: Sample) -> bool:
        doing, chain = sample.doing, sample.chains.get(sample.doing.thread)
        with self._lock:
            self._last = sample.time
            if chain is None or doing.during is None:
                return False
            place = place_of(chain)
            if doing.is_waiting:
                place = place._replace(activity="device")
            elif doing.is_first_run and place.activity == "ops":
                place = place._replace(activity="compiling")
            self._rows[doing.during, place] += sample.ns
            return place.activity not in _AT_WORK

    def flush(self, final: bool) -> None:
        """Writes a `lines` record when one is due. The older the run, the longer its period."""
        with self._lock:
            length = self._last - self._start
            if not final and length < min((self._last - self._born) // 50, 60 * SECOND):
                return
            ranked, self._rows = self._rows.most_common(), Counter()
            start, self._start = self._start, self._last
        kept = Counter(dict(ranked[:_MOST_ROWS]))
        for (during, _), ns in ranked[_MOST_ROWS:]:
            kept[during, _NOWHERE] += ns
        for _, place in kept:
            self._sources.want(place.where)
        rows = [(during, ns, *place) for (during, place), ns in kept.items()]
        if rows:
            self._journal.write("lines", start=start, duration_ns=length, rows=rows)
