"""An XPlane's lines as spans."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...dialects.lanes import is_stream, note_launches
from ...frameworks.markers import MarkFinder
from ...frameworks.tensorflow.dialect import PROFILER
from ...frameworks.tensorflow.dialect.names import CALL, EXECUTOR, OP_STATS
from ...model.codes import distinct, first_rows
from ...model.intervals import Ints
from ...model.trace import Counter, Lane, Op, Origin, Trace
from ..groups import group_codes
from .planes import Line, Plane

_SINGULAR = frozenset({"requested_bytes", *MarkFinder.KEYS})
"""An event with one of these stats is decoded on its own."""
_TELLING = _SINGULAR | {"hlo_op", "path", "phase", "shape", "correlation_id"}
"""An event with one of these stats cannot be described by its name alone."""
_OF_THE_OP = (*OP_STATS, "program_id")


class TraceBuilder:
    """Turns lines into a trace, decoding only one of the events that are alike."""

    def __init__(
        self,
        origin: Origin,
        counts: list[int],
        describe: Callable[[str, Mapping[str, Any], bool], Op],
        calling: bool,
    ) -> None:
        """`counts` is by line. `calling` says whether there are calls of `tf.data` functions."""
        lane = np.repeat(np.arange(len(counts)), np.array(counts, np.int64))
        op, start, duration, size = (np.zeros(len(lane), np.int64) for _ in range(4))
        self._trace = Trace(origin, PROFILER.name, [], [], lane, op, start, duration, size)
        self._describe, self._calling = describe, calling
        self._ops: dict[Op, int] = {}
        self._by_name: dict[tuple[Plane, int], int] = {}  # -1 if the op depends on the stats
        self._finder, self._counters = MarkFinder(), dict[str, Counter]()
        self._correlations: dict[int, str] = {}
        self._spans = 0

    def _op(self, name: str, stats: Mapping[str, Any], lane: Lane) -> int:
        return self._ops.setdefault(self._describe(name, stats, is_stream(lane)), len(self._ops))

    def add(self, plane: Plane, line: Line, lane: Lane) -> None:
        keys, index = distinct(line.metadata)
        examples = first_rows(index, len(keys))
        for key, example in zip(keys.tolist(), examples.tolist(), strict=True):
            if (plane, key) not in self._by_name:
                name = plane.names.get(key, "")
                stats = plane.event_stats(*line.events([example]))
                tells = (
                    is_stream(lane)
                    or MarkFinder.is_named_marker(name)
                    or not _TELLING.isdisjoint(stats)
                    or (self._calling and name.startswith((CALL, EXECUTOR)))
                )
                self._by_name[plane, key] = -1 if tells else self._op(name, stats, lane)
        op = np.array([self._by_name[plane, key] for key in keys.tolist()], np.int64)[index]
        if len(rows := np.flatnonzero(op < 0)):
            op[rows] = self._by_stats(plane, line.take(rows), lane, self._spans + rows)
        trace, mine = self._trace, slice(self._spans, self._spans + len(op))
        trace.lanes.append(lane)
        trace.op[mine], trace.start[mine], trace.duration[mine] = op, *line.times()
        self._spans += len(op)

    def _by_stats(self, plane: Plane, line: Line, lane: Lane, spans: Ints) -> Ints:
        """Returns the op of each event, and notes what else the events say."""
        stats, listed = plane.stat_columns(line, (*_OF_THE_OP, *_SINGULAR, "correlation_id", "id"))
        absent = np.zeros_like(spans)
        groups, firsts = group_codes(line.metadata, *(stats[k] for k in _OF_THE_OP if k in stats))
        keys, ops, is_call, is_singular = line.metadata[firsts].tolist(), [], [], []
        for key, example in zip(keys, line.events(firsts), strict=True):
            name, shared = plane.names.get(key, ""), plane.shared.get(key, {})
            ops.append(self._op(name, plane.event_stats(example), lane))
            is_call.append(name.startswith((CALL, EXECUTOR)))
            is_singular.append(
                MarkFinder.is_named_marker(name)
                or not shared.keys().isdisjoint({*_SINGULAR, "correlation_id", "id"})
            )
        alone = np.any(
            [np.array(is_singular)[groups], *(stats.get(k, absent) for k in _SINGULAR)], 0
        )

        def texts(rows: Ints, key: str) -> Iterator[tuple[int, str]]:
            found = plane.stat_texts([listed[at] for at in stats.get(key, absent)[rows].tolist()])
            return zip(spans[rows].tolist(), found, strict=True)

        linked = np.flatnonzero((stats.get("correlation_id", absent) != 0) & ~alone)
        self._correlations.update(texts(linked, "correlation_id"))
        calls = np.flatnonzero(np.array(is_call)[groups] & ~alone)
        self._trace.calls.update((span, hash(call)) for span, call in texts(calls, "id"))
        self._note_each(plane, line.take(alone), spans[alone])
        return np.array(ops, np.int64)[groups]

    def _note_each(self, plane: Plane, line: Line, spans: Ints) -> None:
        columns = (column.tolist() for column in (spans, line.metadata, *line.times()))
        for event, span, key, start, duration in zip(line.events(), *columns, strict=True):
            name, stats = plane.names.get(key, ""), plane.event_stats(event)
            if "correlation_id" in stats:
                self._correlations[span] = str(stats["correlation_id"])
            if "requested_bytes" in stats:
                _note_memory(self._trace, self._counters, name, stats, start)
            elif name.startswith((CALL, EXECUTOR)):
                self._trace.calls[span] = hash(str(stats.get("id")))
            elif not plane.name.startswith("/device:"):
                self._finder.add(name, stats, start, start + duration)

    def finish(self) -> Trace:
        trace = self._trace
        trace.ops = list(self._ops)
        note_launches(trace, self._correlations)
        trace.marks, trace.counters = self._finder.marks(), list(self._counters.values())
        trace.origin = replace(trace.origin, clock=self._finder.clock or trace.origin.clock)
        return trace


def _note_memory(
    trace: Trace, counters: dict[str, Counter], name: str, stats: Mapping[str, Any], time: int
) -> None:
    size, level = stats["requested_bytes"], stats.get("bytes_allocated")
    if name == "MemoryAllocation" and isinstance(size, int) and 0 <= size < 1 << 60:
        trace.allocations.append((time, str(stats.get("tf_op", "")).partition(":")[0], size))
    if isinstance(level, int) and 0 <= level < 1 << 60:
        allocator = str(stats.get("allocator_name"))
        counter = counters.setdefault(allocator, Counter(allocator, [], []))
        counter.time.append(time)
        counter.bytes.append(level)
