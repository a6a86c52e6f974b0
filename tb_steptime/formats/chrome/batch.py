"""A batch of events, with their phases, times and lanes as columns for the rules to read."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import cache, cached_property
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from ...model.intervals import Ints, Mask
from .events import ABSENT, FLOATS_BELOW, Event, arguments, encode, to_ns

Lane = tuple[Any, Any]
"""A pid and a tid."""
LIMIT = 1 << 62
LONGEST_US = (LIMIT - 1) // 1000
"""Times are clamped to this. A float holds every integer up to it."""
_NO_PHASE, _LONG_PHASE = 0, 1
_PHASES: dict[str | None, int] = {chr(code): code for code in range(32, 127)} | {None: _NO_PHASE}
_NO_MEMBERS = Raw(b"{}")


class Columns(NamedTuple):
    phase: NDArray[np.uint8]
    """The letter's code."""
    timed: Mask
    start: Ints
    duration: Ints
    """In nanoseconds, below `LIMIT`; 0 if absent."""
    lane: Ints
    """An index into `lanes`."""
    lanes: list[Lane]
    """In order of appearance."""

    @classmethod
    def of(cls, events: list[Event]) -> Columns:
        phase = bytes([_PHASES.get(event.ph, _LONG_PHASE) for event in events])
        start, timed = _nanoseconds([event.ts for event in events])
        duration, _ = _nanoseconds([event.dur for event in events])
        lanes: dict[Lane, int] = {}
        lane = _integers([lanes.setdefault((e.pid, e.tid), len(lanes)) for e in events])
        return cls(np.frombuffer(phase, np.uint8), timed, start, duration, lane, list(lanes))

    def take(self, rows: Mask) -> Columns:
        columns: list[Any] = [column[rows] for column in self[:-1]]
        return Columns._make([*columns, self.lanes])


class Batch:
    def __init__(self, events: list[Event], columns: Columns | None = None) -> None:
        self.events = events
        if columns:
            self.columns = columns

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.events)

    @cached_property
    def is_span(self) -> Mask:
        """True for the complete events."""
        mask: Mask = (self.columns.phase == ord("X")) & self.columns.timed
        return mask

    @cached_property
    def spans(self) -> list[Event]:
        return self.select(self.is_span)

    @cached_property
    def span_names(self) -> set[str]:
        return {span.name or "" for span in self.spans}

    @cached_property
    def is_event(self) -> Mask:
        """False for metadata, and for the `{}` with which TensorFlow 2 ends its JSON."""
        mask: Mask = (self.columns.phase != ord("M")) & (self.columns.phase != _NO_PHASE)
        return mask

    def in_phases(self, letters: str) -> Mask:
        wanted = np.zeros(256, dtype=bool)
        wanted[list(letters.encode())] = True
        return wanted.take(self.columns.phase)

    def select(self, mask: Mask) -> list[Event]:
        return list(compress(self.events, mask.tobytes())) if mask.any() else []

    def where(self, mask: Mask) -> Batch:
        return self if mask.all() else Batch(self.select(mask), self.columns.take(mask))

    def lanes_of(self, mask: Mask) -> set[Lane]:
        columns = self.columns
        return {columns.lanes[at] for at in np.flatnonzero(np.bincount(columns.lane[mask]))}


def argument_texts(events: list[Event], keys: Sequence[str]) -> dict[str, list[Raw]]:
    """Some arguments of each event, undecoded, and empty where it lacks one.

    A key that no event has is left out.
    """
    decoder = _decoder_of(tuple(keys))
    try:
        rows = decoder.decode(encode([event.args or _NO_MEMBERS for event in events]))
    except msgspec.ValidationError:  # arguments that are not an object
        rows = decoder.decode(encode(list(map(arguments, events))))
    columns = {key: list(map(attrgetter(f"key_{at}"), rows)) for at, key in enumerate(keys)}
    return {key: column for key, column in columns.items() if any(column)}


@cache
def _decoder_of(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"key_{at}": key for at, key in enumerate(keys)}
    fields = [(name, Raw, ABSENT) for name in names]
    members: Any = msgspec.defstruct("Members", fields, rename=names, gc=False)
    return msgspec.json.Decoder(list[members])


def _integers(values: list[int]) -> Ints:
    return np.fromiter(values, np.int64, len(values))


def _nanoseconds(values: list[Any]) -> tuple[Ints, Mask]:
    """Microseconds as nanoseconds, and which of them are not None."""
    most = LONGEST_US
    try:
        times = np.array(values, np.float64)
    except OverflowError:
        return _nanoseconds([value and max(-most, min(value, most)) for value in values])
    present = ~np.isnan(times)
    times = np.where(present, times, 0).clip(-most, most)
    whole = np.floor(times)
    column = whole.astype(np.int64) * 1000 + np.rint((times - whole) * 1000).astype(np.int64)
    if np.abs(times).max(initial=0) >= FLOATS_BELOW and Decimal in set(map(type, values)):
        column = _integers([to_ns(max(-most, min(value or 0, most))) for value in values])
    return column, present
