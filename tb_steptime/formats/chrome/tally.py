"""A capture's totals and step markers, gathered batch by batch for its outline."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...frameworks.markers import MarkFinder
from ...model import collectives
from .batch import Batch, Lane, argument_texts
from .events import Event, arguments, decode_events, encode, to_ns


class Tally:
    """Times are in nanoseconds."""

    def __init__(self) -> None:
        self.metadata: list[Event] = []
        self.lanes: set[Lane] = set()
        self.threads: dict[Lane, str] = {}
        self.pids: dict[Any, None] = {}
        """Those with events or metadata, in order of appearance."""
        self.names: set[str] = set()
        self.bounds: list[int] = []
        self.span_bounds: list[int] = []
        self.events = self.spans = self.shortest = self.total = 0
        self.fractional = False
        self.category: Any = None
        self.calls: list[collectives.Call] = []

    def add(self, batch: Batch) -> None:
        columns, is_event, is_metadata = batch.columns, batch.is_event, batch.in_phases("M")
        # Copied, since an event's undecoded arguments keep the text of its whole batch in memory.
        for event in decode_events(encode(batch.select(is_metadata))):
            self.metadata.append(event)
            if event.name == "thread_name":
                self.threads[event.pid, event.tid] = str(arguments(event).get("name")).strip()
        self.events += int(np.count_nonzero(is_event))
        self.lanes |= batch.lanes_of(is_event)
        used = batch.lanes_of(is_event | is_metadata)
        self.pids |= {lane[0]: None for lane in columns.lanes if lane in used}
        if len(times := columns.start[is_event & columns.timed]):
            self.bounds += [int(times.min()), int(times.max())]
        self.names |= batch.span_names or {event.name or "" for event in batch.select(is_event)}
        starts, durations = columns.start[batch.is_span], columns.duration[batch.is_span]
        self.fractional = self.fractional or bool((times % 1000).any() or (durations % 1000).any())
        if batch.spans:
            self.span_bounds += [int(starts.min()), int((starts + durations).max())]
            self.spans += len(starts)
            # Summed in halves, which cannot overflow.
            self.total += (int((durations >> 32).sum()) << 32) + int((durations & 0xFFFFFFFF).sum())
            self.shortest = min(self.shortest, int(durations.min()))
            self.category = batch.spans[0].cat
            self._add_calls(batch)

    def _add_calls(self, batch: Batch) -> None:
        names = set(filter(collectives.is_collective, batch.span_names))
        for span in (span for span in batch.spans if span.name in names) if names else ():
            args, start = arguments(span), to_ns(span.ts)
            name = collectives.name_of(span.name, args.get(collectives.GROUP))
            end = start + to_ns(span.dur or 0)
            if span.cat != "gpu_user_annotation":
                self.calls.append(collectives.Call(name, start, end, span.pid, span.tid))

    def extent(self) -> tuple[int, int]:
        bounds = self.bounds + self.span_bounds or [0]
        return min(bounds), max(bounds)


def note_marks(finder: MarkFinder, batch: Batch, by_arguments: bool) -> None:
    """Gives `finder` the spans that may mark a step, without decoding the others' arguments."""
    spans = batch.spans
    names = set(filter(finder.is_named_marker, batch.span_names))
    rows = {row for row, span in enumerate(spans) if span.name in names} if names else set()
    for texts in argument_texts(spans, finder.KEYS).values() if by_arguments else ():
        rows.update(row for row, text in enumerate(texts) if text)
    for span in map(spans.__getitem__, sorted(rows)):
        if span.name:
            start = to_ns(span.ts)
            finder.add(span.name, arguments(span), start, start + to_ns(span.dur or 0))
