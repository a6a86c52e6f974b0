"""A capture's processes, time range, steps and identity, which whatever uses its events needs.

They are known only after a pass over the events. So that a streamed capture is decoded just once,
its user starts from the outline of the first events, and starts again if that proves wrong.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from ...dialects.dialect import Clues, Dialect
from ...frameworks.dialects import recognise
from ...frameworks.markers import MarkFinder
from ...model import clocks
from ...model.collectives import Call
from ...model.identity import Fingerprint, checksum
from ...model.runs import task_of
from ...model.trace import Lane, Mark, Op
from .batch import Batch
from .document import Document
from .events import Event, arguments, shifted, to_ns
from .tally import Tally, note_marks

_SAMPLE = 50_000  # how many spans to sample when checking a capture's clocks


class Sketch(Struct):
    """What the events so far say of a capture. It holds for all of them if it is an `Outline`."""

    metadata: list[Event]
    processes: dict[Any, str | None]
    """The name of each pid, with its label where it has one."""
    threads: dict[tuple[Any, Any], str]
    """By pid and tid, for those that have a name."""
    identities: dict[Any, str]
    """For each pid, the key that matches it to the same process in other captures."""
    host: str
    lanes: set[tuple[Any, Any]]
    """The pids and tids that have events."""
    dialect: Dialect
    events: int


class Outline(Sketch):
    first: int
    last: int
    """Nanoseconds on the capture's own clock, without stray events."""
    clock: int
    fractional: bool
    faults: clocks.Faults | None
    fingerprint: Fingerprint
    kind: str
    marks: list[Mark]
    """The capture's steps; there is at least one."""
    calls: list[Call]


class User(Protocol):
    def add(self, batch: Batch, sketch: Sketch) -> None:
        """`sketch` knows at least the lanes of `batch`."""

    def holds_for(self, outline: Outline) -> bool:
        """Whether the whole outline would have led to the same results as the sketches."""


U = TypeVar("U", bound=User)


def outline(document: Document) -> Outline:
    return _outline(document, lambda batch, sketch: None)


def feed(document: Document, begin: Callable[[], U]) -> tuple[Outline, U, list[Event]]:
    """Gives a capture's events to a user. Also returns those whose times are impossible."""
    user = begin()
    shape = _outline(document, user.add) if document.is_streamed else outline(document)
    strays: list[Event] = []
    if not document.is_streamed or shape.faults or not user.holds_for(shape):
        user = begin()
        for batch in document.batches():
            user.add(sound_events(batch, shape.faults, strays), shape)
    return shape, user, strays


def _outline(document: Document, use: Callable[[Batch, Sketch], None]) -> Outline:
    tally, finder, sketch, searched = Tally(), MarkFinder(), None, set()
    for batch in document.batches():
        known = len(tally.metadata), len(tally.lanes), bool(tally.spans)
        tally.add(batch)
        if not sketch or known != (len(tally.metadata), len(tally.lanes), bool(tally.spans)):
            sketch = _sketch(document, tally)
        if batch.spans:
            searched.add(sketch.dialect)
            _note_marks(finder, document, batch, sketch.dialect)
        use(batch, sketch)
    faults = None
    if not clocks.looks_sound(*tally.extent(), tally.shortest):
        faults, tally = _find_faults(document, tally.events), Tally()
        for batch in document.batches():
            tally.add(sound_events(batch, faults, []))
    sketch = _sketch(document, tally)
    dialect, processes = sketch.dialect, sketch.processes
    if faults or searched - {dialect}:
        finder = MarkFinder()
        for batch in document.batches():
            _note_marks(finder, document, sound_events(batch, faults, []), dialect)
    first, last = tally.extent()
    whole = Mark(first, last, document.origin.number, None, "capture")
    marks = document.marks or finder.marks() or [whole]
    kind = document.kind or marks[0].kind or dialect.kind_by_names(tally.names)
    return Outline(
        **asdict(sketch),
        first=first,
        last=last,
        clock=finder.clock or _clock(document, tally.metadata, first),
        fractional=tally.fractional,
        faults=faults,
        fingerprint=document.fingerprint or _fingerprint(document, tally, processes, sketch.host),
        kind=kind or dialect.kind_of(_ops(document, dialect, processes)),
        marks=marks,
        calls=tally.calls,
    )


def _sketch(document: Document, tally: Tally) -> Sketch:
    processes = _process_names(tally)
    named = [name for name in processes.values() if name]
    given = document.identities or {}
    return Sketch(
        tally.metadata,
        processes,
        tally.threads,
        given | _identities(processes, tally) | given,  # those given come first, and win
        task_of(named) or document.origin.host,
        tally.lanes,
        recognise(Clues(named, document.header, tally.names, tally.category)),
        tally.events,
    )


def _note_marks(finder: MarkFinder, document: Document, batch: Batch, dialect: Dialect) -> None:
    if document.marks is None and not dialect.is_one_step:
        note_marks(finder, batch, dialect.marks_by_arguments)


def sound_events(batch: Batch, faults: clocks.Faults | None, strays: list[Event]) -> Batch:
    """Returns the events with clock faults corrected, copying those that it shifts.

    Events that cannot be corrected go to `strays`.
    """
    if faults is None:
        return batch
    sound = []
    for event in batch.events:
        if event.ts is None or event.ph == "M":
            sound.append(event)
        elif faults.is_stray(event.pid, to_ns(event.ts), to_ns(event.dur or 0)):
            strays.append(event)
        elif shift := faults.shifts.get(event.pid):
            sound.append(copy(event))
            sound[-1].ts = shifted(event.ts, shift)
            sound[-1].args = arguments(event) | {"position": "estimated"}
        else:
            sound.append(event)
    return Batch(sound)


def about_faults(faults: clocks.Faults | None, strays: list[Event]) -> list[str]:
    names = [str(arguments(event).get("name") or event.name) for event in strays]
    return faults.describe(names) if faults else []


def _find_faults(document: Document, events: int) -> clocks.Faults:
    stride = events // _SAMPLE + 1
    pids, starts = [], []
    for batch in document.batches():
        timed = [e for e in batch.events if e.ts is not None and e.ph != "M"]
        earliest = {e.pid: e for e in sorted(timed, key=lambda e: e.ts, reverse=True)}
        for event in timed if stride == 1 else [*timed[::stride], *earliest.values()]:
            pids.append(event.pid)
            starts.append(to_ns(event.ts))
    return clocks.find_faults(pids, starts)


def _process_names(tally: Tally) -> dict[Any, str | None]:
    names: dict[Any, str | None] = dict.fromkeys(tally.pids)
    labels = {}
    for event in tally.metadata:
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
        tally.total // 1000,
        checksum(names) if document.form == "json" else 0,
        host,
        document.form == "xplane",
    )


def _ops(document: Document, dialect: Dialect, processes: dict[Any, str | None]) -> Iterator[Op]:
    """Yields each batch's ops in reverse, since a training step has its gradients at the end."""
    for batch in document.batches():
        for event in reversed(batch.spans):
            lane = Lane(processes.get(event.pid) or "", "")
            yield dialect.op(lane, event.name or "", event.cat, arguments(event))
