"""From JSON events to a batch, by the fastest way that can read them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain

from ...errors import InputError
from ..columns import native
from ..columns.ranges import LARGEST
from ..io.content import mended
from ..io.files import open_binary
from .batch import Batch
from .decoded import Decoded
from .events import decode_events, decode_leniently
from .scanned import Scanned, scan


def parse(data: bytes, start: int = 0, end: int | None = None, lenient: bool = False) -> Batch:
    """Parses events that are separated by commas. Raises what `decode_events` raises."""
    end = len(data) if end is None else end
    if not data.isascii():
        data = mended(data[start:end])
        start, end = 0, len(data)
    if native.is_used() and len(data) <= LARGEST and (found := scan(data, start, end)):
        return found
    array = b"[%s]" % memoryview(data)[start:end]
    return Decoded(decode_leniently(array) if lenient else decode_events(array))


def is_scannable(path: str) -> bool:
    """Whether the C extension can read a file's events, going by the first of them."""
    try:
        with open_binary(path) as stream:
            head = stream.read(1 << 16)
    except (OSError, InputError):
        return False
    found = re.search(rb'\[\s*(\{\s*"(?:ph|name|cat|args)".*\})\s*,\s*\{', head, re.DOTALL)
    return bool(found and native.is_used() and scan(head, *found.span(1)))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    scanned = [batch for batch in batches if isinstance(batch, Scanned)]
    if len(scanned) == len(batches):
        return parse(b",".join(batch.text() for batch in scanned))
    return Decoded(list(chain.from_iterable(batch.events() for batch in batches)))
