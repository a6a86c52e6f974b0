"""The formats, how each is recognised by its content, and the one way to read any of them."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

import msgspec

from ..errors import os_cause
from .content import GZIP, open_content, peek
from .files import File, open_binary
from .reading import Capture, Reading, Source

SLICE = 8 << 20
"""Event files are worked on in stretches of about this size."""
_N = rb"[\x80-\xff]{0,9}[\x00-\x7f]"  # a varint


class Format(NamedTuple):
    name: str
    module: str
    """Has `read(stream, reading)`, which yields captures. Imported when first needed."""
    recognises: Callable[[bytes], object]


def _starts(pattern: bytes) -> Callable[[bytes], object]:
    return lambda head: re.match(pattern.replace(b"<n>", _N), head)


def _is_event_file(head: bytes) -> bool:
    if head[4:8] != b"\0\0\0\0":
        return False
    from .tfrecord import record_length

    # Training data is framed alike, but an event starts with its time.
    return record_length(head) is not None and head[12:13] in (b"\x09", b"\x1a", b"")


def _is_trace_json(head: bytes) -> object:
    return re.match(rb"\s*[\[{]", head) and re.search(rb'"(traceEvents|ph)"\s*:', head)


FORMATS = (
    Format("event_file", "event_file", _is_event_file),
    Format("step_stats", "step_stats", _starts(rb"(\x0a<n>){2,3}/(job|host|device|[cg]pu):")),
    Format("legacy_trace", "legacy_trace", _starts(rb"\x0a<n>(\x08<n>)?\x12<n>\x0a<n>/")),
    Format("xplane", "xplane", _starts(rb"\x0a<n>(\x08<n>)?\x12<n>(/\w+:|Task Env|#Chip|Host )")),
    Format("step_stats_text", "step_stats", _starts(rb"(\s|#.*\n)*(step|dev)_stats\s*:?\s*[{<]")),
    Format("merged", "chrome", _starts(rb'\s*\{\s*"metadata":\s*\{\s*"steptime":')),
    Format("chrome", "chrome", _is_trace_json),
)


def recognise(file: File, expected: bool) -> str | None:
    """A file's format. One that is `expected` to be a trace gets the benefit of the doubt."""
    with open_binary(file.path) as stream:
        for size in (1 << 12, 1 << 18):  # a JSON trace may open with a long header
            head = peek(stream, size)
            if found := next((entry.name for entry in FORMATS if entry.recognises(head)), None):
                return found
            if not head.lstrip().startswith((b"{", b"[")):
                break
        else:
            return "chrome" if expected else None
    # Its first record may be what is damaged.
    return "event_file" if "tfevents" in file.path.rpartition("/")[2] and b"\0" in head else None


def split(file: File, format_name: str, start: int = 0) -> list[Source]:
    """A file from `start` on, as sources that can be read independently."""
    cuts = []
    if format_name == "event_file" and file.size - start > SLICE:
        from .tfrecord import boundaries

        with open_binary(file.path) as stream:
            if stream.read(2) != GZIP:
                cuts = list(boundaries(stream, start, file.size, SLICE))
    return [
        Source(file.path, format_name, first, last, last == file.size)
        for first, last in zip([start, *cuts], [*cuts, file.size], strict=True)
    ]


@contextmanager
def captures(reading: Reading) -> Iterator[Iterator[Capture]]:
    """Reads a source. Within the block, whatever its content causes becomes an `InputError`."""
    entry = next(entry for entry in FORMATS if entry.name == reading.source.format)
    reader = import_module(f"{__package__}.{entry.module}")
    # The JSON decoders recurse once for each level.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), min(reading.limits.depth, 20_000) + 100))
    try:
        with open_content(reading) as stream:
            yield reader.read(stream, reading)
    except OSError as error:
        raise reading.error(os_cause(error)) from None
    except RecursionError:
        depth = reading.limits.depth
        raise reading.error(f"nests deeper than {depth} levels (raise --limit depth=N)") from None
    except (msgspec.DecodeError, UnicodeDecodeError, OverflowError) as error:
        raise reading.error(f"is damaged: {error}") from None
    except Exception as error:
        if type(error).__module__ != "google.protobuf.message":  # not imported for JSON
            raise
        raise reading.error(f"is damaged: {error}") from None
