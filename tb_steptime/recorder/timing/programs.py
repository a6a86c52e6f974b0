"""Tells apart the things that train: a compiled model, a function, a set of fetches."""

from __future__ import annotations

import weakref

from ..base import clock, frames
from ..log.journal import Journal
from .capture import Capture
from .schedule import Schedule

_MOST_PROGRAMS = 10_000  # a script may make a new function for every step


class Programs:
    def __init__(self, journal: Journal, schedule: Schedule, capture: Capture, start: int) -> None:
        self._journal, self._schedule, self._capture = journal, schedule, capture
        self._start = start
        self._numbers: dict[int, tuple[weakref.ref[object], int]] = {}
        self._latest = 0
        self.of_fit = 0
        """The number of the latest fit's program."""

    def number(self, program: object) -> int:
        """Programs are numbered from 1, in the order in which they first train."""
        known = self._numbers.get(id(program))
        if known is not None and known[0]() is program:
            return known[1]
        if self._latest < _MOST_PROGRAMS:
            self._latest += 1
            self._numbers[id(program)] = weakref.ref(program), self._latest
            self._journal.write("program", id=self._latest, time=clock.now(), where=frames.where())
        return self._latest

    def begin_fit(self, start: int, program: int, **facts: object) -> None:
        """Records the start of one call of a library's training loop."""
        self._schedule.begin_fit(program)
        self.of_fit = program
        self._journal.write("fit_begin", start=max(start, self._start), program=program, **facts)

    def end_fit(self, parameters: int | None = None) -> None:
        self._journal.write("fit_end", time=clock.now(), parameters=parameters)
        self._capture.stop()
