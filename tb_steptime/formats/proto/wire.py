"""One field of very many protobuf messages at once, with no Python object for each message.

The messages are the items of a repeated field. If that field is declared singular, protobuf merges
them, and so gathers all values of each of their fields in a list. It does not say whose each value
is, and a message leaves out a zero. That takes a second parse.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ...model.intervals import Ints
from .schema import messages

_ITEMS = 15  # the field in which `bundled` puts messages; the last with a tag of one byte


def bundled(items: Sequence[bytes]) -> bytes:
    """Makes messages the items of one message."""
    data: bytes = _schema(_ITEMS, (), "bytes").Split(items=items).SerializeToString()
    return data


def integers(
    message: bytes, numbers: tuple[int, ...], count: int, field: int = _ITEMS
) -> list[Ints]:
    """For each of `numbers`, that field of each of the `count` items, or 0."""
    merged = _schema(field, numbers, "int64").Merged.FromString(message).items
    columns = [np.array(getattr(merged, f"field_{number}"), np.int64) for number in numbers]
    del merged
    for at, (number, values) in enumerate(zip(numbers, columns, strict=True)):
        if len(values) != count:
            columns[at] = np.zeros(count, np.int64)
            if len(values):
                columns[at][_owners(message, field, number, "int64")] = values
    return columns


def inner_messages(message: bytes, number: int) -> tuple[Ints, Sequence[bytes]]:
    """All that the bundled items hold in a field, and for each the index of its item."""
    merged = _schema(_ITEMS, (number,), "bytes").Merged.FromString(message).items
    return _owners(message, _ITEMS, number, "Empty"), getattr(merged, f"field_{number}")


def _owners(message: bytes, field: int, number: int, kind: str) -> Ints:
    """For each value of the items' field `number`, the index of its item."""
    parsed = _schema(field, (number,), kind).Parsed.FromString(message)
    parsed.DiscardUnknownFields()
    # What is left is pairs of varints: a tag, and then a size or a value.
    data = np.frombuffer(parsed.SerializeToString(), np.uint8)
    values = np.flatnonzero(data[data < 0x80][::2] >> 3 == number)
    return values - np.arange(1, len(values) + 1)


@cache
def _schema(field: int, numbers: tuple[int, ...], kind: str) -> Any:
    return messages(
        Split=f"items:bytes*={field}",
        Merged=f"items:Item={field}",
        Parsed=f"items:Item*={field}",
        Item=" ".join(f"field_{number}:{kind}*={number}" for number in numbers),
        Empty="",
    )
