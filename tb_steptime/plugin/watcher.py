"""Keeping runs up to date in the background, so that no request waits long for a file."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict

from ..formats.io.listing import Listing
from ..store.follower import Follower
from ..store.library import Library
from ..store.run import Run
from ..views.overview import overview
from .chore import Chore

_PATIENCE = 0.4  # seconds that a request waits for fresh data before using what is loaded
_OPEN_RUNS = 6
_LONG = 100_000  # steps and records. The analysis of a longer run is too slow to wait for.
_REST = 10  # how many times as long as an analysis took to wait before the next


class _Watched:
    """A run, and the snapshot of it that answers all requests until the next overview."""

    def __init__(self, library: Library, name: str) -> None:
        self.follower: Follower = library.follower(name)
        self.chore = Chore(lambda: library.update([name]))
        self.lock = threading.Lock()
        self.run: Run | None = None
        self.version = -1
        self.is_complete = False  # whether `run` has all that its files had when it was made
        self.fresh_until = 0.0
        self.analysis = Chore(self._analyse, lambda seconds: _REST * seconds)

    def _analyse(self) -> None:
        version, run = self.follower.version, self.follower.run()
        overview(run)
        with self.lock:
            if version > self.version:
                self.version, self.run = version, run

    @property
    def is_long_and_live(self) -> bool:
        """Reading such a run costs only what is new, but analysing it covers all of it again.

        So that happens in the background, and requests get the latest result meanwhile.
        """
        run = self.run
        if run is None or not run.is_live or not self.is_complete:
            return False
        return len(run.all_steps) + sum(len(p.records) for p in run.processes) > _LONG


class Watcher:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._scan, self._jobs = Chore(library.scan), Chore(library.look_for_jobs)
        self._watched: OrderedDict[str, _Watched] = OrderedDict()
        self._lock = threading.Lock()
        self._epoch = os.urandom(4).hex()

    def names(self) -> tuple[list[str], bool, list[str]]:
        """The runs, whether the first search is still going, and what went wrong."""
        self._scan.nudge(_PATIENCE)
        if self._scan.ever_done:
            self._jobs.nudge(_PATIENCE)
        notices = [*map(str, self.library.errors), *filter(None, [self._scan.failure])]
        return self.library.names(), not self._jobs.ever_done, notices

    def refresh(self, name: str) -> tuple[Run, str, tuple[int, int] | None, str | None]:
        """Looks for new data. Returns the run, its version, the read progress and any failure."""
        self._scan.nudge(_PATIENCE / 2)
        watched = self._watch(name)
        watched.chore.nudge(_PATIENCE)
        with watched.lock:
            # Read `busy` first, or a read that finishes now would make a partial run look complete.
            busy, progress = watched.chore.busy, watched.follower.progress
            if watched.run is not None and watched.is_long_and_live:
                watched.analysis.nudge(0)
            elif watched.run is None or not busy or time.monotonic() >= watched.fresh_until:
                began = time.monotonic()
                watched.version, watched.run = watched.follower.version, watched.follower.run()
                watched.is_complete = not busy
                if busy and len(watched.run.all_steps):  # leave most of the time for reading
                    overview(watched.run)
                    watched.fresh_until = time.monotonic() + _REST * (time.monotonic() - began)
            if busy and progress is None and not watched.chore.ever_done:
                _, listing = self.library.listing(name) or ("", Listing())
                progress = 0, sum(file.size for file in listing.readable)
            if not busy and watched.follower.is_missing:
                raise UnknownRun(name)
            version = f"{self._epoch}-{id(watched):x}-{watched.version}"
            failure = watched.chore.failure or watched.analysis.failure
            return watched.run, version, progress if busy else None, failure

    def run(self, name: str, latest: bool = False) -> Run:
        """Returns the run as of the last overview.

        With no overview yet, or with `latest`, reads the run to its end first.
        """
        watched = self._watch(name)
        if watched.run is None or latest:
            watched.chore.nudge(600)
            return self.refresh(name)[0]
        return watched.run

    def _watch(self, name: str) -> _Watched:
        """Raises `UnknownRun` for a run that doesn't exist."""
        if not self.library.listing(name):
            self._scan.nudge(30)
        with self._lock:
            if not self.library.listing(name):
                raise UnknownRun(name)
            if name not in self._watched:
                self._watched[name] = _Watched(self.library, name)
            self._watched.move_to_end(name)
            for old in list(self._watched)[:-_OPEN_RUNS]:
                if not self._watched[old].chore.busy:
                    del self._watched[old]
                    self.library.forget(old)
            return self._watched[name]


class UnknownRun(LookupError):
    pass
