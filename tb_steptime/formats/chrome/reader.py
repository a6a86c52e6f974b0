"""Chrome trace JSON: an array of events, or an object that holds one as `traceEvents`.

A file may hold several documents (appended with `>>`), and a document several captures (from the
`jq` one-liner, or our own merge). The array may be left open, as the format allows. Any other
truncated file gives its whole events and a warning.
"""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Raw, Struct

from ...dialects.known import Known
from ...model.runs import host_in_name, without_query
from ...model.steps import number_in
from ...model.trace import Origin, Trace
from ..io.reading import Reading
from .batch import Batch
from .document import Document
from .events import Event, arguments, parse
from .json_scanner import CutOff, Scanner, Stretch
from .manifest import OPENER, Manifest

IN_MEMORY = 24 << 20
"""A capture with more bytes than this is streamed, so that memory stays flat."""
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


class _Capture(Struct, eq=False):
    """What is known of a capture before its events."""

    header: dict[str, Raw]
    manifest: Manifest | None = None
    piece: int | None = None
    """Its index in a merged trace; None for the preamble."""
    is_last: bool = True
    """False once another capture of the same document has begun."""
    is_alone: bool = False
    """Set once the file has ended with no other capture."""


class _Part(NamedTuple):
    """The events of a stretch that belong to one capture."""

    capture: _Capture
    events: list[Event]
    offset: int
    size: int
    rows: slice
    share: int
    """About how many of the stretch's bytes are its own."""


def read(stream: BinaryIO, reading: Reading) -> Iterator[JsonCapture]:
    preamble: list[Event] = []
    for capture, parts in groupby(_parts(stream, reading), lambda part: part.capture):
        document = _document(capture, parts, stream, reading)
        if capture.manifest and capture.piece is not None:
            document = capture.manifest.restore(capture.piece, preamble, document)
        elif capture.manifest:
            preamble = [e for batch in document.batches() for e in batch.events if e.ph == "M"]
            if not capture.is_last:  # or else someone has removed the openers of the pieces
                continue
        yield JsonCapture(document, reading)


def _parts(stream: BinaryIO, reading: Reading) -> Iterator[_Part]:
    scanner, first, last = Scanner(stream, reading), None, None
    while opening := scanner.peek():
        header: dict[str, Raw] = {}
        try:
            for part in _split(scanner.document(header), header, reading):
                first, last = first or part.capture, part.capture
                yield part
        except CutOff:
            if opening != b"[" or scanner.peek():  # the format lets an array stay open
                reading.warn(f"cut off at byte {scanner.offset:,}; the events before it were read")
            break
    if first and first is last:
        first.is_alone = True


def _split(
    stretches: Iterator[Stretch], header: dict[str, Raw], reading: Reading
) -> Iterator[_Part]:
    """Cuts one JSON document into captures."""
    capture, opener = None, None
    for events, offset, size in stretches:
        if capture is None:
            capture, opener = _Capture(header, Manifest.find(header)), _opener(events[0])
            reading.saves += capture.manifest.saves if capture.manifest else []
        manifest, start = capture.manifest, 0
        name = OPENER if manifest else "process_name"
        cuts = [
            row
            for row, event in enumerate(events if manifest or opener else ())
            if event.name == name and (manifest or _opener(event) == opener)
        ]
        for cut in [*cuts, len(events)]:
            if mine := events[start:cut]:
                share = size * len(mine) // len(events)
                yield _Part(capture, mine, offset, size, slice(start, cut), share)
            if cut < len(events):
                capture.is_last = False
                capture = _Capture(
                    header, manifest, manifest.index(events[cut]) if manifest else None
                )
                start = cut + bool(manifest)


def _opener(event: Event) -> tuple[object, str] | None:
    """TensorFlow starts every trace with the same event, which survives a merge with `jq`."""
    name = str(arguments(event).get("name")) if event.name == "process_name" else ""
    return (event.pid, name) if name == "Allocators" or name.startswith("/") else None


def _document(
    capture: _Capture, parts: Iterator[_Part], stream: BinaryIO, reading: Reading
) -> Document:
    held, size = deque[_Part](), 0
    while size <= IN_MEMORY and (part := next(parts, None)):
        held.append(part)
        size += part.share
    if size <= IN_MEMORY:
        whole = Batch([event for part in held for event in part.events])
        return Document(_origin(capture, reading), lambda: [whole], capture.header)
    places: list[tuple[int, int, slice]] = []

    def batches() -> Iterator[Batch]:
        """The first call goes on with the scan of the file. Later ones go back to its places."""
        for offset, size, rows in list(places):
            stream.seek(offset)
            yield Batch(parse(stream.read(size), lenient=True)[rows])
        while part := held.popleft() if held else next(parts, None):
            places.append((part.offset, part.size, part.rows))
            yield Batch(part.events)
        document.origin = _origin(capture, reading)

    document = Document(_origin(capture, reading), batches, capture.header, is_streamed=True)
    return document


def _origin(capture: _Capture, reading: Reading) -> Origin:
    path = reading.source.path
    known = {
        key: msgspec.json.decode(capture.header[key])
        for key in ("baseTimeNanoseconds", "distributedInfo", "host_name")
        if key in capture.header
    }
    host = str(known.get("host_name") or host_in_name(path))
    if isinstance(info := known.get("distributedInfo"), dict) and "rank" in info:
        host = f"{host} rank {info['rank']}".strip()
    base = str(known.get("baseTimeNanoseconds"))
    clock = int(base) if re.fullmatch("[0-9]{1,19}", base) else 0
    return Origin(path, host, _step_in_name(path) if capture.is_alone else None, clock)


def _step_in_name(path: str) -> int | None:
    name = posixpath.basename(without_query(path))
    name = re.sub(r"(\.(json|gz|trace|pt))+$", "", name, flags=re.I)
    return number_in(_COPY_SUFFIX.sub("", name))
