"""The planes and lines of an XPlane file, with each line's events as columns.

Follows `tsl/profiler/protobuf/xplane.proto`. A plane is a device and a line is a thread or a
stream. An event's time is its line's plus an offset.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.intervals import Ints
from ..groups import group_values
from . import wire
from .schema import messages, text

pb = messages(
    Space="planes:Plane*=1 errors:string*=2 warnings:string*=3 hostnames:string*=4",
    Plane="name:string=2 lines:Line*=3 events:EventEntry*=4 stat_names:NameEntry*=5 stats:Stat*=6",
    Line="id:int64=1 name:string=2 time:int64=3 events:bytes*=4 display_name:string=11",
    Event="metadata:int64=1 offset:int64=2 duration:int64=3 stats:Stat*=4",
    PackedEvent="metadata:int64=1 stats:bytes*=4",
    Stat="key:int64=1 double:double=2 uint:uint64=3 int:int64=4 text:string=5 bytes:bytes=6 "
    "reference:uint64=7",
    EventEntry="key:int64=1 value:EventMetadata=2",
    EventMetadata="name:string=2 stats:Stat*=5",
    NameEntry="key:int64=1 value:Name=2",
    Name="name:string=2",
)
_STATS = wire.Field("bytes", 4)


class Line(NamedTuple):
    id: int
    name: str
    time: int
    source: Sequence[bytes]
    """The events of the line that these were taken from."""
    row: NDArray[np.int32]
    """Each event's index in `source`."""
    metadata: Ints
    offset: Ints
    duration: Ints
    """In picoseconds, as is `offset`."""

    @classmethod
    def of(cls, line: Any) -> Line:
        name, rows = (
            text(line.display_name or line.name),
            np.arange(len(line.events), dtype=np.int32),
        )
        return cls(
            line.id, name, line.time, line.events, rows, *wire.integers(line.events, 1, 2, 3)
        )

    def take(self, rows: Any) -> Line:
        columns = self.row[rows], self.metadata[rows], self.offset[rows], self.duration[rows]
        return Line(self.id, self.name, self.time, self.source, *columns)

    def events(self, rows: Any = slice(None)) -> list[bytes]:
        return list(map(self.source.__getitem__, self.row[rows].tolist()))

    def stats(self) -> tuple[Ints, Ints, list[bytes]]:
        """For each stat of the events, its event and an index into the list of distinct stats."""
        ((owner, stats, _),) = wire.every(self.events(), _STATS)
        codes, firsts = group_values(stats.tolist())
        return owner, codes, stats[firsts].tolist()

    def times(self) -> tuple[Ints, Ints]:
        """Each event's start and duration, in nanoseconds."""
        # Rounding both ends, not the duration, keeps nested spans nested.
        start = self.offset + 500
        duration = start + self.duration
        start //= 1000
        duration //= 1000
        duration -= start
        start += self.time
        return start, duration


class Plane:
    def __init__(self, plane: Any) -> None:
        self.name = text(plane.name)
        self._stat_names = {entry.key: text(entry.value.name) for entry in plane.stat_names}
        self.names = {entry.key: text(entry.value.name) for entry in plane.events}
        self.shared = {
            e.key: _decode_stats(self._stat_names, e.value.stats)
            for e in plane.events
            if e.value.stats
        }
        """The stats that all events of one name have."""
        self._stat = lru_cache(1 << 12)(partial(_decode_stat, self._stat_names))  # most recur
        self.facts = _decode_stats(self._stat_names, plane.stats)
        self.lines = list(map(Line.of, plane.lines))

    def event_stats(self, data: bytes) -> dict[str, Any]:
        event = pb.PackedEvent.FromString(data)
        found = dict(self.shared.get(event.metadata, ()))
        for stat in event.stats[:]:
            found.update(self._stat(stat))
        return found

    def stat_columns(self, line: Line, names: Sequence[str]) -> tuple[dict[str, Ints], list[bytes]]:
        """For each of `names` that any event has: an index into the list for each event's own stat.

        Equal stats have one index, and 0 stands for none.
        """
        owner, codes, listed = line.stats()
        keys = wire.integers(listed, 1)[0][codes]
        columns: dict[str, Ints] = {}
        for key, name in self._stat_names.items():
            if name in names and (mine := keys == key).any():
                columns.setdefault(name, np.zeros_like(line.offset))[owner[mine]] = codes[mine] + 1
        return columns, [b"", *listed]

    def stat_items(self, stats: list[bytes]) -> list[tuple[str, Any] | None]:
        """The name and value of each stat that has a value. Most are ids, decoded all at once."""
        keys, unsigned, signed = wire.integers(stats, 1, 3, 4)
        names = map(self._stat_names.get, keys.tolist(), repeat(""))
        items: list[Any] = list(zip(names, (unsigned | signed).tolist(), strict=True))
        for row in np.flatnonzero((unsigned | signed) <= 0).tolist():
            items[row] = next(iter(self._stat(stats[row]).items()), None)
        return items

    def stat_texts(self, stats: list[bytes]) -> list[str]:
        """The value of each stat, as text."""
        return [str(item and item[1]) for item in self.stat_items(stats)]


def _decode_stats(names: Mapping[int, str], stats: Any) -> dict[str, Any]:
    found = {}
    for stat in stats:
        field, value = (stat.ListFields() or [(None, None)])[-1]
        if field and field.name != "key":
            if field.name == "reference":
                value = names.get(value, "")
            elif field.name == "text":
                value = text(value)
            found[names.get(stat.key, "")] = value
    return found


def _decode_stat(names: Mapping[int, str], data: bytes) -> dict[str, Any]:
    return _decode_stats(names, [pb.Stat.FromString(data)])
