"""Queues what the recorder learns, and writes it out in batches.

Scripts create, clear and delete their log directory during setup, and may fail if it already
exists. So the log is *provisional* until training begins: all of it is kept in memory and in a
`StartingLog`, and it is silently rewritten if its file disappears.
"""

from __future__ import annotations

import errno
import os
import threading
from collections import deque
from typing import Any, Callable, Iterator, NamedTuple, Tuple, TypeVar

from ... import redaction
from ..base import clock
from ..base.guard import let_through
from ..base.model import Record
from ..base.settings import Settings
from . import event_file
from .log_file import LogFile
from .starting import StartingLog

_STEP_COLUMNS = ("kind", "name", "number", "start", "duration_ns", "count", "traced", "program")
_WAIT_COLUMNS = ("wait_ns", "wait_end")
_SPARSE_COLUMNS = ("input_ns", "examples", "tokens", "batches", "eval_mode")  # left out if all 0
StepRow = Tuple[Any, ...]  # the values of all those columns
_MOST_PROVISIONAL_BYTES = 64 << 20
_REPLACED = ("task", "frameworks", "layers")  # each such record supersedes the previous one
_LASTING = (
    *("dataset", "model", "products", "program", "fit_begin"),
    *("option", "source", "loader", "frames", "group", "collective_site"),
)

_Item = TypeVar("_Item")


def drain(queue: deque[_Item]) -> Iterator[_Item]:
    """Safe against appends from other threads."""
    for _ in range(len(queue)):
        yield queue.popleft()


def median(values: list[int]) -> int:
    return sorted(values)[len(values) // 2]


class _Batch(NamedTuple):
    events: list[bytes]
    files: list[tuple[str, bytes]]
    start: int
    """When the previous batch was made."""

    @property
    def size(self) -> int:
        return sum(map(len, self.events)) + sum(len(data) for _, data in self.files)


class Journal:
    """Any thread may add to it at any time; only `flush` touches the disk."""

    def __init__(self, settings: Settings, on_loss: Callable[[], None]) -> None:
        self.steps: deque[StepRow] = deque()
        self.events: deque[bytes] = deque()  # already encoded, for TensorBoard's own tabs too
        self.files: deque[tuple[str, bytes]] = deque()  # by their path below the log's folder
        self.is_provisional = True
        self.has_news = False
        """Whether a step or a save has not been written to a file yet."""
        self.writer: int | None = None
        """The thread that is in `flush`."""
        self._settings, self._on_loss = settings, on_loss
        self._records: deque[Record] = deque()
        self._told: set[str] = set()
        self._process: Record | None = None
        self._lasting: dict[object, Record] = {}  # records that a new file must repeat
        self._opening: list[Record] = []  # the first records of the next file
        self._batches: list[_Batch] = []  # the unwritten ones; all, while provisional
        self._written = self._size = 0  # how many of those are written, and their total bytes
        self._file: LogFile | None = None
        self._starting: StartingLog | None = None
        self._step, self._flushed = 0, clock.now()
        self._lock = threading.RLock()

    def write(self, type: str, **keys: object) -> None:
        self._records.append({"type": type, **keys})

    def write_since(self, type: str, start: int, **keys: object) -> None:
        """Writes a record of something that ends now."""
        self.write(type, start=start, duration_ns=clock.now() - start, **keys)

    def tell(self, topic: str, text: str) -> None:
        """Writes a notice of what is not recorded, once."""
        if text not in self._told:
            self._told.add(text)
            self.write("notice", time=clock.now(), topic=topic, text=text)

    @property
    def is_open(self) -> bool:
        return self._process is not None

    def open(self, process: Record, at_once: bool) -> None:
        """`at_once` puts the log on disk even before there is anything to say about training."""
        self._opening = [{"type": "process", **process}]
        if at_once:
            self._starting = StartingLog(self._settings.logdir, self._settings.folder)
        self._process = self._opening[0]

    def disown(self) -> None:
        self._process = self._starting = None

    def close(self) -> None:
        self._process = None
        self.withdraw()

    def withdraw(self) -> None:
        """Removes the copy that is outside the log directory, until the next flush."""
        with self._lock:
            if self._starting is not None:
                self._starting.remove()

    def flush(self, rss: int | None = None, early: bool = False, settle: bool = False) -> None:
        """Writes out the queue. By default, a provisional log is written only if its file exists.

        Args:
            early: Also write it if the log directory exists.
            settle: Write it, creating the directory if needed, and end its provisional state.
        """
        if self._process is None:  # before locking: after a fork, the lock may be held forever
            return
        with self._lock:
            if self._process is None or self.writer is not None:  # a signal handler is saving
                return
            self.writer = threading.get_ident()
            try:
                self._batches.append(self._batch(rss))
                self._size += self._batches[-1].size
                self._store(self._process, early, settle or self._size > _MOST_PROVISIONAL_BYTES)
            finally:
                self.writer = None

    def _store(self, process: Record, early: bool, settle: bool) -> None:
        if self._file is not None and not self._file.is_intact():
            self._start_over(process)
        if self._file is None and not (settle or (early and os.path.isdir(self._settings.logdir))):
            if self._starting is not None:
                parts = [self._header(), *(batch.events for batch in self._batches)]
                self._starting.update(process["host"], parts)
            return
        try:
            if self._file is None:
                file = LogFile(self._settings.folder, process["host"])
                self.withdraw()
                file.append(self._header())
                self._file = file
            for batch in self._batches[self._written :]:
                for path, data in batch.files:
                    self._file.add_beside(path, data)
                self._file.append(batch.events)
                self._written += 1
        except OSError as error:
            let_through(error)
            # The file was just deleted, or no descriptor is free: the next flush retries.
            if self._file is None or error.errno not in (errno.ENOENT, errno.EMFILE):
                raise
            return
        self.has_news = False
        if settle or not self.is_provisional:
            self.is_provisional, self._batches, self._written, self._size = False, [], 0, 0

    def _header(self) -> list[bytes]:
        return [event_file.version_event(), event_file.records_event(0, self._opening)]

    def _start_over(self, process: Record) -> None:
        if not self.is_provisional:
            del self._batches[: self._written]
            self._opening = [{**process, "start": self._batches[0].start}, *self._lasting.values()]
            self._on_loss()
        self._file, self._written, self.is_provisional = None, 0, True

    def _batch(self, rss: int | None) -> _Batch:
        records, rows = list(map(redaction.record, drain(self._records))), list(drain(self.steps))
        for record in records:
            if record["type"] in _REPLACED:
                self._lasting[record["type"]] = record
            elif record["type"] in _LASTING or "topic" in record:
                self._lasting[len(self._lasting)] = record
        self.has_news |= bool(rows) or any(record["type"] == "save_begin" for record in records)
        events = list(self._scalars(rows, rss))
        if rows:
            values = list(zip(*rows))
            columns = dict(zip(_STEP_COLUMNS, values))
            if any(wait is not None for wait in values[8]):
                columns.update(zip(_WAIT_COLUMNS, values[8:]))
            columns.update(pair for pair in zip(_SPARSE_COLUMNS, values[10:]) if any(pair[1]))
            ended = bool(records) and records[-1]["type"] == "end"
            records.insert(len(records) - ended, {"type": "steps", **columns})
        if records:
            events.insert(0, event_file.records_event(self._step, records))
        start, self._flushed = self._flushed, clock.now()
        return _Batch(events + list(drain(self.events)), list(drain(self.files)), start)

    def _scalars(self, rows: list[StepRow], rss: int | None) -> Iterator[bytes]:
        for kind in ("predict", "eval", "train"):
            untraced = [row for row in rows if row[0] == kind and not row[6]]
            if untraced:
                number, waited = untraced[-1][2], sum(row[8] or 0 for row in untraced)
                usual = median([row[4] for row in untraced]) + waited / len(untraced)
                self._step = max(self._step, number) if kind == "train" else self._step
                yield event_file.scalar_event(number, f"steptime/{kind}_step_ms", usual / 1e6)
        if rows and rss is not None:
            yield event_file.scalar_event(self._step, "steptime/memory_mib", rss / 2**20)
