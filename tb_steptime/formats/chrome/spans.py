"""A Chrome trace's events as spans: complete events, and begin and end pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...dialects.tensorflow.ops import ALIASING
from ...model.intervals import Ints
from ...model.trace import Counter, Lane, Op, Trace
from ...model.units import counted
from ..columns.threads import ahead
from ..io.reading import Reading
from .batch import Batch, Groups
from .decoded import Decoded
from .document import Document
from .events import Event, arguments, to_ns, to_us
from .outline import Outline, about_faults, outline, sound_events

_MOST_REMEMBERED = 20_000  # groups of spans


def to_trace(document: Document, reading: Reading) -> Trace:
    shape = outline(document)
    builder = _Builder(shape)
    strays: list[Event] = []
    batches = (sound_events(batch, shape.faults, strays) for batch in document.batches())
    for grouped in ahead(builder.group, batches, reading.threads):
        builder.add(grouped)
    unpaired = builder.pair_up()
    reading.warnings += about_faults(shape.faults, strays)
    if unpaired:
        reading.warn(f"{counted(unpaired, 'begin or end event')} without a partner left out")
    trace = Trace(
        replace(document.origin, clock=shape.clock, host=shape.host),
        shape.dialect.name,
        list(builder.lanes),
        list(builder.ops),
        *builder.columns(),
    )
    trace.fingerprint, trace.marks = shape.fingerprint, shape.marks
    trace.counters, trace.allocations = list(builder.counters.values()), builder.allocations()
    builder.links.apply(trace)
    return trace


class _Grouped(NamedTuple):
    """A batch, with the results of `Batch.alike` and `Batch.arguments` for its spans."""

    batch: Batch
    groups: Groups
    linked: Ints
    links: list[dict[str, Any]]


class _Builder:
    def __init__(self, shape: Outline) -> None:
        self._shape = shape
        self._threads = {
            (event.pid, event.tid): str(arguments(event).get("name")).strip()
            for event in shape.metadata
            if event.name == "thread_name"
        }
        self._lane_of: dict[tuple[Any, Any], tuple[int, Lane]] = {}
        self._edges: dict[tuple[Any, Any], list[Event]] = defaultdict(list)
        self._tensors: list[tuple[int, str, int]] = []
        self.lanes: dict[Lane, int] = {}
        self.ops: dict[Op, int] = {}
        self._columns: list[list[Ints]] = []  # of each batch: lane, op, start, duration and bytes
        self._spans = 0
        self._described: dict[Hashable, tuple[int, Op, int]] = {}
        self.counters: dict[str, Counter] = {}
        self.links = shape.dialect.links()

    def group(self, batch: Batch) -> _Grouped:
        """The part of the work that another thread can do."""
        groups = batch.alike(batch.spans, self._shape.dialect.op_arguments)
        keys = self.links.arguments
        linked, found = batch.arguments(batch.spans, keys) if keys else (batch.spans[:0], [])
        return _Grouped(batch, groups, linked, found)

    def add(self, grouped: _Grouped) -> None:
        self._add_spans(grouped)
        batch = grouped.batch
        for event in batch.events(np.flatnonzero(batch.in_phases("BEiCO") & batch.columns.timed)):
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

    def _add_spans(self, grouped: _Grouped) -> None:
        """Decodes only one of each group of spans that are alike."""
        batch, (groups, firsts, signatures), linked, found = grouped
        rows, known = batch.spans, self._described
        # Signatures that hold all arguments can be of any size, so they last for one batch.
        if len(known) > _MOST_REMEMBERED or self._shape.dialect.op_arguments is None:
            known.clear()
        new = [at for at, signature in enumerate(signatures) if signature not in known]
        for at, event in zip(new, batch.events(rows[firsts[new]]), strict=True):
            known[signatures[at]] = self._describe(event)
        described = [known[signature] for signature in signatures]
        ops = [op for _, op, _ in described]
        facts = [(lane, self.ops.setdefault(op, len(self.ops)), n) for lane, op, n in described]
        lane, op, size = np.array(facts, np.int64).reshape(-1, 3)[groups].T
        for span, group, args in zip(linked.tolist(), groups[linked].tolist(), found, strict=True):
            self.links.note(self._spans + span, ops[group], args)
        times = batch.columns.start[rows], batch.columns.duration[rows]
        self._columns.append([lane, op, *times, size])
        self._spans += len(rows)

    def _describe(self, event: Event) -> tuple[int, Op, int]:
        """A span's lane, op and bytes."""
        index, lane = self._lane_of.get((event.pid, event.tid)) or self._new_lane(event)
        args, dialect = arguments(event), self._shape.dialect
        size = args.get("bytes") if dialect.is_one_step else 0
        size = size if isinstance(size, int) and 0 <= size < 1 << 62 else 0
        return index, dialect.op(lane, event.name or "", event.cat, args), size

    def columns(self) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        lane, op, start, duration, size = map(np.concatenate, zip(*self._columns, strict=True))
        return lane, op, start, duration, size

    def _new_lane(self, event: Event) -> tuple[int, Lane]:
        key = event.pid, event.tid
        device = self._shape.processes.get(event.pid) or f"process {event.pid or 0}"
        thread = self._threads.get(key)
        if thread is None:
            thread = event.tid if isinstance(event.tid, str) else f"thread {event.tid or 0}"
        lane = Lane(device.removesuffix(" Compute"), thread)
        if lane in self.lanes:  # threads of a pool share their name
            lane = Lane(lane.device, f"{thread}/{event.tid}")
        self._lane_of[key] = self.lanes.setdefault(lane, len(self.lanes)), lane
        return self._lane_of[key]

    def pair_up(self) -> int:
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
        self._add_spans(self.group(Decoded(spans)))
        return unpaired

    def allocations(self) -> list[tuple[int, str, int]]:
        """The tensors that `show_memory` lists, except those that reuse their input's buffer."""
        aliases = {op.name for op in self.ops if op.type in ALIASING}
        return [tensor for tensor in self._tensors if tensor[1] not in aliases]
