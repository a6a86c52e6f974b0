"""A first pass over a capture's events, to find its processes, time range, steps and identity."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any

from msgspec import Struct

from ...dialects import recognise
from ...dialects.dialect import Clues, Dialect
from ...dialects.markers import MarkFinder
from ...model import clocks
from ...model.identity import Fingerprint, checksum
from ...model.runs import task_of
from ...model.trace import Lane, Mark, Op
from .batch import Batch
from .decoded import Decoded
from .document import Document
from .events import Event, arguments, to_ns, to_us
from .tally import Tally, note_marks

_AT_A_TIME = 64  # how many spans to decode, when the first few may be enough
_SAMPLE = 50_000  # how many spans to sample when checking a capture's clocks


class Outline(Struct):
    metadata: list[Event]
    processes: dict[Any, str | None]
    """The name of each pid, with its label where it has one."""
    identities: dict[Any, str]
    """For each pid, the key that matches it to the same process in other captures."""
    host: str
    lanes: set[tuple[Any, Any]]
    """The pids and tids that have events."""
    dialect: Dialect
    first: int
    last: int
    """Nanoseconds on the capture's own clock, without stray events."""
    clock: int
    fractional: bool
    faults: clocks.Faults | None
    fingerprint: Fingerprint
    events: int
    kind: str
    marks: list[Mark]
    """The capture's steps; there is at least one."""
    only_batch: Batch | None
    """The capture's events, if they came in a single batch and have no clock faults."""


def outline(document: Document) -> Outline:
    tally = document.tally or _tally(document, None)
    faults = None
    if not clocks.looks_sound(*tally.extent(), tally.shortest):
        faults = _find_faults(document, tally.events)
        tally = _tally(document, faults)
    first, last = tally.extent()
    processes = _process_names(tally)
    named = [name for name in processes.values() if name]
    dialect = recognise(Clues(named, document.header, tally.names, tally.category))
    host = task_of(filter(None, processes.values())) or document.origin.host
    marks, clock = document.marks, _clock(document, tally.metadata, first)
    if marks is None and not dialect.is_one_step:
        finder = tally.marks or _find_marks(document, faults)
        marks, clock = finder.marks(), finder.clock or clock
    marks = marks or [Mark(first, last, document.origin.number, None, "capture")]
    kind = document.kind or marks[0].kind or dialect.kind_of(_ops(document, dialect, processes))
    return Outline(
        tally.metadata,
        processes,
        _identities(processes, tally) | (document.identities or {}),
        host,
        tally.lanes,
        dialect,
        first,
        last,
        clock,
        tally.fractional,
        faults,
        document.fingerprint or _fingerprint(document, tally, processes, host),
        tally.events,
        kind,
        marks,
        None if faults else tally.only_batch,
    )


def sound_events(batch: Batch, faults: clocks.Faults | None, strays: list[Event]) -> Batch:
    """Returns the events with clock faults corrected, copying those that it shifts.

    Events that cannot be corrected go to `strays`.
    """
    if faults is None:
        return batch
    sound = []
    for event in batch.events():
        if event.ts is None or event.ph == "M":
            sound.append(event)
        elif faults.is_stray(event.pid, to_ns(event.ts), to_ns(event.dur or 0)):
            strays.append(event)
        elif shift := faults.shifts.get(event.pid):
            sound.append(copy(event))
            sound[-1].ts += to_us(shift)
            sound[-1].args = arguments(event) | {"position": "estimated"}
        else:
            sound.append(event)
    return Decoded(sound)


def about_faults(faults: clocks.Faults | None, strays: list[Event]) -> list[str]:
    names = [str(arguments(event).get("name") or event.name) for event in strays]
    return faults.describe(names) if faults else []


def _tally(document: Document, faults: clocks.Faults | None) -> Tally:
    tally = Tally()
    for batch in document.batches():
        tally.add(sound_events(batch, faults, []))
    return tally


def _find_faults(document: Document, events: int) -> clocks.Faults:
    stride = events // _SAMPLE + 1
    pids, starts = [], []
    for batch in document.batches():
        timed = [e for e in batch.events() if e.ts is not None and e.ph != "M"]
        earliest = {e.pid: e for e in sorted(timed, key=lambda e: e.ts, reverse=True)}
        for event in timed if stride == 1 else [*timed[::stride], *earliest.values()]:
            pids.append(event.pid)
            starts.append(to_ns(event.ts))
    return clocks.find_faults(pids, starts)


def _process_names(tally: Tally) -> dict[Any, str | None]:
    names: dict[Any, str | None] = {pid: None for pid, _ in tally.lanes}
    labels = {}
    for event in tally.metadata:
        names.setdefault(event.pid, None)
        if event.name == "process_name" and (name := arguments(event).get("name")) is not None:
            names[event.pid] = str(name)
        elif event.name == "process_labels":
            labels[event.pid] = arguments(event).get("labels")
    return {
        pid: f"{name} ({labels[pid]})"
        if name and labels.get(pid)
        else name or (pid if isinstance(pid, str) else None)
        for pid, name in names.items()
    }


def _identities(processes: dict[Any, str | None], tally: Tally) -> dict[Any, str]:
    """Each process's name, plus its pid if it is unnamed or shares the name with an active one."""
    used = Counter(processes[pid] for pid in {pid for pid, _ in tally.lanes})
    return {
        pid: name if name and used[name] < 2 else f"{name or ''}#{pid}"
        for pid, name in processes.items()
    }


def _clock(document: Document, metadata: list[Event], first: int) -> int:
    if document.form == "merged":
        return document.origin.clock
    if clocks.is_epoch(first):
        return 0
    for event in metadata:  # Horovod and SageMaker
        if event.name == "process_name":
            start = arguments(event).get("start_time_since_epoch_in_micros")
            if isinstance(start, int) and clocks.is_epoch(start * 1000):
                return start * 1000
    return document.origin.clock if clocks.is_epoch(document.origin.clock + first) else 0


def _fingerprint(
    document: Document, tally: Tally, processes: dict[Any, str | None], host: str
) -> Fingerprint:
    bounds = tally.span_bounds or tally.bounds or [0]
    names = tally.names | {name for name in processes.values() if name}
    return Fingerprint(
        min(bounds) // 1000,
        max(bounds) // 1000,
        tally.spans or tally.events,
        int(tally.total),
        checksum(names) if document.form == "json" else 0,
        host,
        document.form == "xplane",
    )


def _find_marks(document: Document, faults: clocks.Faults | None) -> MarkFinder:
    finder = MarkFinder()
    for batch in document.batches():
        note_marks(finder, sound_events(batch, faults, []))
    return finder


def _ops(document: Document, dialect: Dialect, processes: dict[Any, str | None]) -> Iterator[Op]:
    """Yields each batch's ops in reverse, since a training step has its gradients at the end."""
    for batch in document.batches():
        rows = batch.spans[::-1]
        for at in range(0, len(rows), _AT_A_TIME):
            for event in batch.events(rows[at : at + _AT_A_TIME]):
                lane = Lane(processes.get(event.pid) or "", "")
                yield dialect.op(lane, event.name or "", event.cat, arguments(event))
