"""An XPlane's lines as spans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard

import numpy as np
from msgspec.structs import replace

from ...dialects.lanes import is_stream, note_launches
from ...frameworks.markers import MarkFinder
from ...frameworks.tensorflow.dialect import PROFILER
from ...frameworks.tensorflow.dialect.names import CALL, EXECUTOR, OP_STATS
from ...frameworks.tensorflow.dialect.ops import by_name
from ...model.codes import distinct, first_rows
from ...model.intervals import Ints
from ...model.memory import Changes, busiest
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
        self._finder, self._memory = MarkFinder(), _Memory()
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
                self._memory.note(self._trace, name, stats, start)
            elif name.startswith((CALL, EXECUTOR)):
                self._trace.calls[span] = hash(str(stats.get("id")))
            elif not plane.name.startswith("/device:"):
                self._finder.add(name, stats, start, start + duration)

    def finish(self) -> Trace:
        trace = self._trace
        trace.ops = list(self._ops)
        note_launches(trace, self._correlations)
        trace.marks = self._finder.marks()
        self._memory.finish(trace)
        trace.origin = replace(trace.origin, clock=self._finder.clock or trace.origin.clock)
        return trace


class _Memory:
    """The events of the allocators."""

    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[int, int, int, int, int]]] = defaultdict(list)
        self._names = {"": 0}

    def note(self, trace: Trace, name: str, stats: Mapping[str, Any], time: int) -> None:
        asked, level = stats["requested_bytes"], stats.get("bytes_allocated")
        op, is_new = str(stats.get("tf_op", "")).partition(":")[0], name == "MemoryAllocation"
        if is_new and _is_size(asked):
            trace.allocations.append((time, op, asked))
        if _is_size(level):
            size, address = stats.get("allocation_bytes", asked), hash(str(stats.get("addr")))
            size = (size if is_new else -size) if _is_size(size) else 0
            number = self._names.setdefault(op, len(self._names)) if is_new else 0
            self._rows[str(stats.get("allocator_name"))].append(
                (time, address, size, number, level)
            )

    def finish(self, trace: Trace) -> None:
        each = {name: Changes.of(*np.array(rows, np.int64).T) for name, rows in self._rows.items()}
        trace.counters = [
            Counter(k, one.time.tolist(), one.level.tolist()) for k, one in each.items()
        ]
        if main := busiest(each):
            trace.changes = main._replace(op=np.array(by_name(trace, list(self._names)))[main.op])


def _is_size(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and 0 <= value < 1 << 60
