"""The collectives that hold up training, and what the rank was doing between them.

Each rank numbers the collectives of a group as it enters them, so the reader can join the ranks'
logs without a common clock, and without any message between the ranks.
"""

from __future__ import annotations

import threading
from collections import deque
from contextlib import contextmanager
from typing import Callable, Iterator, Sequence, Tuple

from ..base import active, frames
from ..base.clock import now
from ..log.journal import Journal, drain
from ..log.sources import Sources
from .state import State

Site = Tuple[str, str, Tuple[str, ...]]  # the op, the group, and the user's lines that led to it
Moment = Tuple[str, "str | None", str, "str | None"]  # during, where, activity, call
_Time = Callable[[], "int | None"]

_MOST_SITES = 2000
_SIZES_WRITTEN_AHEAD = 4  # for each site


class Entry:
    """One collective of this rank. On a GPU, its times are the device's, and known only later."""

    start = 0
    ends: _Time | None = None
    starts: _Time | None = None
    is_told = False

    def __init__(self, site: int, number: int, size: int) -> None:
        self.site, self.number, self.size = site, number, size

    def row(self, end: int | None) -> tuple[int, int, int, int, int | None]:
        duration = None if end is None else max(end - self.start, 0)
        return self.site, self.number, self.size, self.start, duration


class Collectives:
    """`write_ahead` puts the log on disk, after calling `report`."""

    def __init__(
        self, state: State, journal: Journal, sources: Sources, write_ahead: Callable[[], None]
    ) -> None:
        self._state, self._journal, self._sources = state, journal, sources
        self._write_ahead = write_ahead
        self._counts: dict[str, int] = {}
        self._sites: dict[Site, int] = {}
        self._sizes: dict[int, set[int]] = {}
        self._new_sites: deque[Site] = deque()
        self._open: deque[Entry] = deque()
        self._rows: deque[tuple[int, int, int, int, int | None]] = deque()
        self._moments: deque[tuple[int, int, Moment]] = deque()
        self._lock = threading.Lock()  # held only by threads that run no signal handler

    def add_group(self, name: str, ranks: Sequence[int]) -> None:
        self._counts.setdefault(name, 0)
        self._journal.write("group", name=name, ranks=list(ranks))

    def site(self, op: str, group: str) -> int:
        """The id of the place that makes this call."""
        site = op, group, tuple(frames.callers()) if len(self._sites) < _MOST_SITES else ()
        if site not in self._sites:
            self._sites[site] = len(self._sites)
            self._new_sites.append(site)
        return self._sites[site]

    def issue(self, site: int, group: str, size: int = 0) -> Entry:
        self._counts[group] += 1
        return Entry(site, self._counts[group], size)

    @contextmanager
    def waiting(self, entry: Entry) -> Iterator[None]:
        """Times the block as a collective. If it raises, the collective stays unfinished."""
        self.enter(entry)
        has_ended = False
        try:
            yield
            has_ended = True
        finally:
            self.leave(entry, has_ended)

    def enter(self, entry: Entry) -> None:
        self.settle()
        entry.start = now()
        self._open.append(entry)
        sizes = self._sizes.setdefault(entry.site, set())
        if entry.size not in sizes and len(sizes) < _SIZES_WRITTEN_AHEAD:
            sizes.add(entry.size)
            self._write_ahead()  # a size that the other ranks don't expect can abort the process
        entry.starts, entry.start = active.backend.device.when_done(), now()
        self._state.is_communicating = True

    def leave(self, entry: Entry, has_ended: bool) -> None:
        self._state.is_communicating, end = False, now()
        entry.ends = active.backend.device.when_done() if entry.starts and has_ended else None
        if entry.ends is None:
            self._rows.append(entry.row(end if has_ended else None))
            self._open.remove(entry)

    def settle(self) -> None:
        """Takes the times that the device has reached. Only the training thread may ask it."""
        for entry in [one for one in self._open if one.ends is not None]:
            end = entry.ends and entry.ends()
            if end is None:
                return
            entry.start = (entry.starts and entry.starts()) or entry.start
            self._rows.append(entry.row(end))
            self._open.remove(entry)

    def note(self, time: int, ns: int, moment: Moment) -> None:
        """Keeps one sample of the training thread, if this process is one of several ranks."""
        if self._counts and ns:
            self._moments.append((time, ns, moment))

    def report(self) -> None:
        with self._lock:
            if self._new_sites:
                self._sources.flush()  # which reads the files
            for site in drain(self._new_sites):
                self._write_site(site)
            under_way = [entry for entry in self._open.copy() if not entry.is_told]
            for entry in under_way:
                entry.is_told = True
            self._write_rows([*drain(self._rows), *(entry.row(None) for entry in under_way)])
            self._write_moments(list(drain(self._moments)))

    def _write_site(self, site: Site) -> None:
        op, group, callers = site
        blocks = [
            (keyword, f"{file}:{number}")
            for file, _, line in (where.rpartition(":") for where in callers)
            for keyword, number, text in self._sources.blocks(file, int(line))
            if "__name__" not in text
        ]
        where = next(iter(callers), None)
        for place in (where, *(place for _, place in blocks)):
            self._sources.want(place)
        facts = {"op": op, "group": group, "where": where, "blocks": blocks}
        self._journal.write("collective_site", id=self._sites[site], **facts)

    def _write_rows(self, rows: list[tuple[int, int, int, int, int | None]]) -> None:
        if rows:
            site, number, size, start, duration = zip(*rows)
            columns = {"site": site, "number": number, "bytes": size, "duration_ns": duration}
            self._journal.write("collectives", **_since(start), **columns)

    def _write_moments(self, moments: list[tuple[int, int, Moment]]) -> None:
        if moments:
            time, ns, places = zip(*moments)
            ids: dict[Moment, int] = {}
            place = [ids.setdefault(one, len(ids)) for one in places]
            self._journal.write("moments", **_since(time), ns=ns, place=place, places=list(ids))


def _since(times: Sequence[int]) -> dict[str, object]:
    first = min(times)
    return {"since": first, "after_ns": [time - first for time in times]}
