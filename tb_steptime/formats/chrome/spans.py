"""A Chrome trace's events as spans: complete events, and begin and end pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Raw
from msgspec.structs import replace

from ...dialects.dialect import Dialect, Links
from ...frameworks.tensorflow.dialect.ops import ALIASING
from ...model.intervals import Ints
from ...model.trace import Counter, Lane, Op, Trace
from ...model.units import counted
from ..groups import group_values
from ..io.reading import Reading
from .batch import Batch, argument_texts
from .document import Document
from .events import Event, arguments, decoded, encode, to_ns, to_us
from .outline import Outline, Sketch, about_faults, feed

_MOST_REMEMBERED = 20_000  # groups of spans


def to_trace(document: Document, reading: Reading) -> Trace:
    shape, builder, strays = feed(document, _Builder)
    unpaired = builder.pair_up(shape)
    reading.warnings += about_faults(shape.faults, strays)
    if unpaired:
        reading.warn(f"{counted(unpaired, 'begin or end event')} without a partner left out")
    trace = Trace(
        replace(document.origin, clock=shape.clock, host=shape.host),
        shape.dialect.name,
        builder.lanes(shape),
        list(builder.ops),
        *builder.columns(),
    )
    trace.fingerprint, trace.marks = shape.fingerprint, shape.marks
    trace.counters, trace.allocations = list(builder.counters.values()), builder.allocations()
    builder.links.apply(trace)
    return trace


class _Builder:
    def __init__(self) -> None:
        self._dialects: set[Dialect] = set()
        self._lane_of: dict[tuple[Any, Any], tuple[int, Lane]] = {}
        """By pid and tid: the lane's index, and its name as known at its first span."""
        self._edges: dict[tuple[Any, Any], list[Event]] = defaultdict(list)
        self._tensors: list[tuple[int, str, int]] = []
        self.ops: dict[Op, int] = {}
        self._columns = [[np.zeros(0, np.int64)] * 5]  # by batch: lane, op, start, duration, bytes
        self._spans = 0
        self._described: dict[Hashable, tuple[int, Op, int]] = {}
        self.counters: dict[str, Counter] = {}
        self.links = Links()

    def holds_for(self, outline: Outline) -> bool:
        dialect = outline.dialect
        return self._dialects <= {dialect} and (
            dialect.op_arguments is not None
            or all(lane == _lane(outline, *key) for key, (_, lane) in self._lane_of.items())
        )

    def add(self, batch: Batch, sketch: Sketch) -> None:
        if batch.spans:
            self._add_spans(batch, sketch)
        for event in batch.select(batch.in_phases("BEiCO") & batch.columns.timed):
            self._add_other(event)

    def _add_other(self, event: Event) -> None:
        if event.ph in ("B", "E"):
            self._edges[event.pid, event.tid].append(event)
        elif event.ph == "i":
            if lane := self._lane_of.get((event.pid, event.tid)):
                self.links.note_instant(
                    lane[0], to_ns(event.ts), event.name or "", arguments(event)
                )
        elif event.ph == "C" and event.cat == "Memory":
            for name, value in arguments(event).items():
                if isinstance(value, int) and abs(value) < 1 << 62:
                    counter = self.counters.setdefault(name, Counter(name, [], []))
                    counter.time.append(to_ns(event.ts))
                    counter.bytes.append(value)
        elif event.ph == "O" and event.cat == "Tensor":
            size = str(arguments(event)).partition("requested_bytes: ")[2].partition("\\")[0]
            if size.isdecimal() and len(size) < 19:
                self._tensors.append(
                    (to_ns(event.ts), str(event.name).partition(":")[0], int(size))
                )

    def _add_spans(self, batch: Batch, shape: Sketch) -> None:
        """Decodes only one of each group of spans that are alike."""
        if not self._dialects:
            self.links = shape.dialect.links()
        self._dialects.add(shape.dialect)
        spans, columns, known = batch.spans, batch.columns, self._described
        keys = shape.dialect.op_arguments
        wanted = [*(keys or ()), *self.links.arguments]
        texts = argument_texts(spans, wanted) if wanted else {}
        # Signatures that hold all arguments can be of any size, so they last for one batch.
        if len(known) > _MOST_REMEMBERED or keys is None:
            known.clear()
        signatures = _signatures(batch, keys, texts)
        groups, firsts = group_values(signatures)
        described = []
        for first in firsts.tolist():
            if signatures[first] not in known:
                known[signatures[first]] = self._describe(spans[first], shape)
            described.append(known[signatures[first]])
        facts = [(lane, self.ops.setdefault(op, len(self.ops)), n) for lane, op, n in described]
        lane, op, size = np.array(facts, np.int64)[groups].T
        linked: dict[int, dict[str, Any]] = defaultdict(dict)
        for key in texts.keys() & self.links.arguments:
            for row in compress(range(len(spans)), texts[key]):
                linked[row][key] = decoded(texts[key][row])
        for row in sorted(linked):
            self.links.note(self._spans + row, described[groups[row]][1], linked[row])
        self._columns.append(
            [lane, op, columns.start[batch.is_span], columns.duration[batch.is_span], size]
        )
        self._spans += len(spans)

    def _describe(self, event: Event, shape: Sketch) -> tuple[int, Op, int]:
        """A span's lane, op and bytes."""
        if (key := (event.pid, event.tid)) not in self._lane_of:
            self._lane_of[key] = len(self._lane_of), _lane(shape, *key)
        index, lane = self._lane_of[key]
        args, dialect = arguments(event), shape.dialect
        size = args.get("bytes") if dialect.is_one_step else 0
        size = size if isinstance(size, int) and 0 <= size < 1 << 62 else 0
        return index, dialect.op(lane, event.name or "", event.cat, args), size

    def columns(self) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        lane, op, start, duration, size = map(np.concatenate, zip(*self._columns, strict=True))
        return lane, op, start, duration, size

    def lanes(self, shape: Outline) -> list[Lane]:
        lanes: dict[Lane, None] = {}
        for pid, tid in self._lane_of:
            lane = _lane(shape, pid, tid)
            while lane in lanes:  # threads of a pool share their name
                lane = Lane(lane.device, f"{lane.thread}/{tid}")
            lanes[lane] = None
        return list(lanes)

    def pair_up(self, shape: Outline) -> int:
        """Turns begin and end events into spans, and returns how many were left unpaired.

        An end closes the latest open begin, whatever its name.
        """
        unpaired, spans = 0, []
        for edges in self._edges.values():
            stack: list[Event] = []
            for event in sorted(edges, key=lambda edge: edge.ts):
                if event.ph == "B":
                    stack.append(event)
                elif stack:
                    begin = stack.pop()
                    duration = to_us(to_ns(event.ts) - to_ns(begin.ts))
                    spans.append(replace(begin, ph="X", dur=duration))
                else:
                    unpaired += 1
            unpaired += len(stack)
        self.add(Batch(spans), shape)
        return unpaired

    def allocations(self) -> list[tuple[int, str, int]]:
        """The tensors that `show_memory` lists, except those that reuse their input's buffer."""
        aliases = {op.name for op in self.ops if op.type in ALIASING}
        return [tensor for tensor in self._tensors if tensor[1] not in aliases]


def _lane(shape: Sketch, pid: Any, tid: Any) -> Lane:
    device = shape.processes.get(pid) or f"process {pid or 0}"
    unnamed = tid if isinstance(tid, str) else f"thread {tid or 0}"
    return Lane(device.removesuffix(" Compute"), shape.threads.get((pid, tid), unnamed))


def _signatures(
    batch: Batch, keys: Sequence[str] | None, texts: dict[str, list[Raw]]
) -> list[Hashable]:
    """Spans with equal signatures have the same lane, name, category and arguments in `keys`."""
    spans = batch.spans
    if keys is None:
        return [(s.pid, s.tid, s.name, encode((s.cat, s.args or None))) for s in spans]
    told = [map(bytes, texts[key]) if key in texts else [b""] * len(spans) for key in keys]
    return list(zip([(s.pid, s.tid, s.name, str(s.cat)) for s in spans], *told, strict=True))
