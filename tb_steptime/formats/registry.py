"""The one way to read a file of any format."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Protocol

import msgspec

from ..dialects.known import Known
from ..errors import os_cause
from ..model.trace import Trace
from .chrome.document import Document
from .io.content import GZIP, open_content
from .io.files import File, open_binary
from .io.reading import Reading, Source
from .io.signatures import TEXT_FORMATS

SLICE = 8 << 20
"""Event files are processed in byte ranges of about this size."""
_READERS = {
    "chrome": "chrome.reader",
    "event_file": "proto.event_file",
    "legacy_trace": "proto.legacy_trace",
    "merged": "chrome.reader",
    "step_stats": "proto.step_stats",
    "step_stats_text": "proto.step_stats",
    "xplane": "proto.xplane",
}
"""Maps a format's name to a module with `read(stream, reading)`, which yields captures."""


class Capture(Protocol):
    """One trace in a file. Use it before asking the reader for the next."""

    @property
    def form(self) -> str:
        """One of `FORMS`."""

    def document(self, known: Known) -> Document:
        """The capture as trace events, with nothing left out. `known` helps to attribute layers."""

    def trace(self) -> Trace:
        """As spans, for analysis."""


def split(file: File, format_name: str, start: int = 0) -> list[Source]:
    """A file from `start` on, as sources that can be read independently."""
    cuts = []
    if format_name == "event_file" and file.size - start > SLICE:
        from .io.tfrecord import boundaries

        with open_binary(file.path) as stream:
            if stream.read(2) != GZIP:
                cuts = list(boundaries(stream, start, file.size, SLICE))
    return [
        Source(file.path, format_name, first, last, last == file.size)
        for first, last in zip([start, *cuts], [*cuts, file.size], strict=True)
    ]


@contextmanager
def captures(reading: Reading) -> Iterator[Iterator[Capture]]:
    """Reads a source. Inside the block, any error caused by its content becomes an `InputError`."""
    reader = import_module(f"{__package__}.{_READERS[reading.source.format]}")
    # The JSON decoders recurse once for each level.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), min(reading.limits.depth, 20_000) + 100))
    try:
        with open_content(reading, reading.source.format in TEXT_FORMATS) as stream:
            yield reader.read(stream, reading)
    except OSError as error:
        raise reading.error(os_cause(error)) from None
    except MemoryError:
        raise reading.error("there is not enough memory to read it") from None
    except RecursionError:
        depth = reading.limits.depth
        raise reading.error(f"nests deeper than {depth} levels (raise --limit depth=N)") from None
    except (msgspec.DecodeError, UnicodeDecodeError, OverflowError) as error:
        raise reading.error(f"is damaged: {error}") from None
    except Exception as error:
        if type(error).__module__ != "google.protobuf.message":  # not imported for JSON
            raise
        raise reading.error(f"is damaged: {error}") from None
