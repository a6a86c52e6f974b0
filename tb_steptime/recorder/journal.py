"""Queues what the recorder learns, and writes it out in batches."""

from __future__ import annotations

import threading
from collections import deque
from typing import Iterator, Tuple, TypeVar

from . import event_file
from .event_file import EventFile, Record

_STEP_COLUMNS = ("kind", "name", "number", "start", "duration_ns", "count", "traced")
StepRow = Tuple[str, str, int, int, int, int, int]

_Item = TypeVar("_Item")


def _drain(queue: deque[_Item]) -> Iterator[_Item]:
    """Safe against appends from other threads."""
    for _ in range(len(queue)):
        yield queue.popleft()


def median(values: list[int]) -> int:
    return sorted(values)[len(values) // 2]


class Journal:
    """Any thread may add to it at any time; only `open` and `flush` touch the disk."""

    def __init__(self) -> None:
        self.steps: deque[StepRow] = deque()
        self.events: deque[bytes] = deque()  # already encoded
        self._records: deque[Record] = deque()
        self._file: EventFile | None = None
        self._step = 0
        self._lock = threading.RLock()  # a signal handler may save while its thread is writing

    def write(self, type: str, **keys: object) -> None:
        self._records.append({"type": type, **keys})

    def open(self, folder: str, process: Record) -> None:
        self._records.appendleft({"type": "process", **process})
        self._file = EventFile(folder, process["host"])

    def flush(self, rss_bytes: int | None = None) -> None:
        with self._lock:
            if self._file is None:
                return
            records, rows = list(_drain(self._records)), list(_drain(self.steps))
            events = list(self._scalars(rows, rss_bytes))
            if rows:
                steps = {"type": "steps", **dict(zip(_STEP_COLUMNS, zip(*rows)))}
                ended = bool(records) and records[-1]["type"] == "end"
                records.insert(len(records) - ended, steps)
            if records:
                events.insert(0, event_file.records_event(self._step, records))
            self._file.append(events + list(_drain(self.events)))

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file is not None:
                file.close()

    def _scalars(self, rows: list[StepRow], rss_bytes: int | None) -> Iterator[bytes]:
        for kind in ("predict", "eval", "train"):
            untraced = [row for row in rows if row[0] == kind and not row[6]]
            if untraced:
                number, middle = untraced[-1][2], median([row[4] for row in untraced])
                self._step = max(self._step, number) if kind == "train" else self._step
                yield event_file.scalar_event(number, f"steptime/{kind}_step_ms", middle / 1e6)
        if rows and rss_bytes is not None:
            yield event_file.scalar_event(self._step, "steptime/memory_mib", rss_bytes / 2**20)
