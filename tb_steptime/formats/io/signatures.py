"""How each format is recognised by its content."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from .content import as_text, peek
from .files import File, open_binary

_N = rb"[\x80-\xff]{0,9}[\x00-\x7f]"  # a varint


class Format(NamedTuple):
    name: str
    recognises: Callable[[bytes], object]
    is_text: bool = False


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
    Format("event_file", _is_event_file),
    Format("step_stats", _starts(rb"(\x0a<n>){2,3}/(job|host|device|[cg]pu):")),
    Format("legacy_trace", _starts(rb"\x0a<n>(\x08<n>)?\x12<n>\x0a<n>/")),
    Format("xplane", _starts(rb"\x0a<n>(\x08<n>)?\x12<n>(/\w+:|Task Env|#Chip|Host )")),
    Format("step_stats_text", _starts(rb"(\s|#.*\n)*(step|dev)_stats\s*:?\s*[{<]"), True),
    Format("merged", _starts(rb'\s*\{\s*"metadata":\s*\{\s*"steptime":'), True),
    Format("chrome", _is_trace_json, True),
)
TEXT_FORMATS = {entry.name for entry in FORMATS if entry.is_text}


def recognise(file: File, expected: bool) -> str | None:
    """Detects a file's format. If it is `expected` to be a trace, unknown JSON counts as one."""
    with open_binary(file.path) as stream:
        for size in (1 << 12, 1 << 18):  # a JSON trace may open with a long header
            head = peek(stream, size)
            text = as_text(head)
            for entry in FORMATS:
                if entry.recognises(text if entry.is_text else head):
                    return entry.name
            if not text.lstrip().startswith((b"{", b"[")):
                break
        else:
            return "chrome" if expected else None
    # An event file's first record may be the damaged one.
    return "event_file" if "tfevents" in file.path.rpartition("/")[2] and b"\0" in head else None
