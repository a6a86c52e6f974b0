"""Chrome trace JSON: an array of events, or an object that holds one as `traceEvents`.

A file may hold several documents (appended with `>>`), and a document several captures (from the
`jq` one-liner, or our own merge). The array may be left open, as the format allows. Any other
truncated or damaged file gives its intact events and a warning.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
from msgspec import Raw, Struct

from ...dialects.known import Known
from ...model.runs import host_in_name, without_query
from ...model.steps import number_in
from ...model.trace import Origin, Trace
from ..columns.threads import ahead
from ..io.reading import Reading
from .batch import Batch
from .document import Document
from .events import Event, arguments
from .json_scanner import CutOff, Invalid, Scanner
from .manifest import OPENER, Manifest
from .parsing import joined, parse
from .tally import Tally

IN_MEMORY = 24 << 20
"""A capture with more bytes than this is read again for each pass, so that memory stays flat."""
_COPY_SUFFIX = re.compile(r"(?i)(?<=[0-9])\D*?(\([0-9]+\)|copy [0-9]+)$")
"""What browsers and file managers add to a copy's name, as in `timeline_5 (1)`."""


class JsonCapture(Struct):
    events: Document
    reading: Reading

    @property
    def form(self) -> str:
        return self.events.form

    def document(self, known: Known) -> Document:
        return self.events

    def trace(self) -> Trace:
        from .spans import to_trace

        return to_trace(self.events, self.reading)


def read(stream: BinaryIO, reading: Reading) -> Iterator[JsonCapture]:
    documents = _documents(stream, reading)
    first, second = next(documents, None), next(documents, None)
    if first is None:
        return
    if second is None and first.form == "json":  # a number in the name is this capture's step
        path = without_query(reading.source.path)
        name = re.sub(r"(\.(json|gz|trace|pt))+$", "", posixpath.basename(path), flags=re.I)
        name = _COPY_SUFFIX.sub("", name)
        first.origin = msgspec.structs.replace(first.origin, number=number_in(name))
    yield JsonCapture(first, reading)
    del first
    if second is not None:
        yield JsonCapture(second, reading)
        del second
        yield from (JsonCapture(document, reading) for document in documents)


def _documents(stream: BinaryIO, reading: Reading) -> Iterator[Document]:
    size = stream.seek(0, 2)
    scanner = Scanner(stream, reading, at_once=size if size <= IN_MEMORY else 0)
    first_error, has_events, is_over = None, False, False
    while not is_over and (opening := scanner.peek()):
        header: dict[str, Raw] = {}
        splitter = _Splitter(stream, reading, header)
        batches = scanner.document(header)
        while not is_over:
            try:
                for batch in batches:
                    has_events = True
                    yield from splitter.add(*batch)
                break
            except Invalid as error:
                first_error = first_error or str(error)
                is_over = not scanner.skip_damage()
                batches = scanner.rest_of_document(header, opening)
            except CutOff:
                is_over = True
                if opening != b"[" or scanner.peek():  # the format lets an array stay open
                    where = f"cut off at byte {scanner.offset:,}"
                    reading.warn(f"{where}; the events before it were read")
        yield from splitter.finish()
    if first_error and not has_events:
        raise reading.error(first_error)
    if first_error:
        reading.warn(scanner.damage.describe())


def _parse_part(found: tuple[bytes, slice]) -> Batch:
    return parse(found[0], lenient=True).take(found[1])


class _Splitter:
    """Gathers the batches of one JSON document into captures."""

    def __init__(self, stream: BinaryIO, reading: Reading, header: dict[str, Raw]) -> None:
        self._stream, self._reading, self._header = stream, reading, header
        self._manifest: Manifest | None = None
        self._preamble: list[Event] = []
        self._begun = False
        self._piece: int | None = None  # of a merged trace; None in its preamble
        self._opener: tuple[object, object] | None = None
        self._reset()

    def _reset(self) -> None:
        self._held: list[Batch] = []
        self._tally: Tally | None = None
        self._places: list[tuple[int, int, slice]] = []
        self._bytes = 0

    def add(self, batch: Batch, offset: int, size: int) -> Iterator[Document]:
        if not self._begun:
            self._begin(batch.take(slice(1)).events())
        start = 0
        for cut, event in self._cuts(batch):
            self._gather(batch, offset, size, slice(start, cut))
            if self._manifest and self._piece is None:
                self._preamble = [e for held in self._held for e in held.events(held.metadata)]
                self._reset()
            yield from self.finish()
            start = cut
            if self._manifest:
                self._piece, start = self._manifest.index(event), cut + 1
        self._gather(batch, offset, size, slice(start, None))

    def _begin(self, events: list[Event]) -> None:
        self._begun = True
        self._manifest = Manifest.find(self._header)
        self._reading.saves += self._manifest.saves if self._manifest else []
        if events and events[0].name == "process_name":
            name = str(arguments(events[0]).get("name"))
            if name == "Allocators" or name.startswith("/"):
                self._opener = events[0].pid, name

    def _cuts(self, batch: Batch) -> list[tuple[int, Event]]:
        """The events with which a new capture begins, and their rows.

        TensorFlow starts every trace with the same event, which survives a merge with `jq`.
        """
        if not self._manifest and not self._opener:
            return []
        rows = batch.find(OPENER if self._manifest else "process_name")
        return [
            (row, event)
            for row, event in zip(rows.tolist(), batch.events(rows), strict=True)
            if self._manifest or (event.pid, arguments(event).get("name")) == self._opener
        ]

    def _gather(self, batch: Batch, offset: int, size: int, part: slice) -> None:
        if mine := batch.take(part):
            self._places.append((offset, size, part))
            self._bytes += size * len(mine) // len(batch)
            self._held.append(mine)
            if self._bytes > IN_MEMORY and (self._piece is not None or not self._manifest):
                self._let_go()

    def _let_go(self) -> None:
        """Counts the held events and frees them. Those of a merged trace must be restored first."""
        if not self._manifest:
            # A capture that opens like TensorFlow's is usually one step, and has no markers.
            self._tally = self._tally or Tally(finds_marks=not self._opener)
            for batch in self._held:
                self._tally.add(batch)
        self._held = []

    def finish(self) -> Iterator[Document]:
        if not self._places:
            return
        whole, places, tally = joined(self._held) if self._held else None, self._places, self._tally
        self._reset()

        def texts() -> Iterator[tuple[bytes, slice]]:
            for offset, size, part in places:
                self._stream.seek(offset)
                yield self._stream.read(size), part

        def batches() -> Iterator[Batch]:
            return iter([whole]) if whole else ahead(_parse_part, texts(), self._reading.threads)

        if self._manifest and self._piece is not None:
            yield self._manifest.restore(self._piece, self._preamble, batches, self._header)
        else:
            yield Document(self._origin(), batches, self._header, tally=tally)

    def _origin(self) -> Origin:
        path = self._reading.source.path
        known = {
            key: msgspec.json.decode(self._header[key])
            for key in ("baseTimeNanoseconds", "distributedInfo", "host_name")
            if key in self._header
        }
        host = str(known.get("host_name") or host_in_name(path))
        if isinstance(info := known.get("distributedInfo"), dict) and "rank" in info:
            host = f"{host} rank {info['rank']}".strip()
        base = str(known.get("baseTimeNanoseconds"))
        return Origin(path, host, clock=int(base) if re.fullmatch("[0-9]{1,19}", base) else 0)
