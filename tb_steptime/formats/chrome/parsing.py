"""From JSON events to a batch, by the fastest way that can read them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from ..io.content import mended
from .batch import Batch
from .decoded import Decoded
from .events import decode_events, decode_leniently


def parse(data: bytes, start: int = 0, end: int | None = None, lenient: bool = False) -> Batch:
    """Parses events that are separated by commas. Raises what `decode_events` raises."""
    end = len(data) if end is None else end
    if not data.isascii():
        data = mended(data[start:end])
        start, end = 0, len(data)
    array = b"[%s]" % memoryview(data)[start:end]
    return Decoded(decode_leniently(array) if lenient else decode_events(array))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Decoded(list(chain.from_iterable(batch.events() for batch in batches)))
