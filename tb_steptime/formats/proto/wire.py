"""The fields of very many protobuf messages at once, as columns.

A Python object for each of a profile's millions of events would dominate time and memory. A field
is named by its tag, from `integer` or `nested`. Its value is an integer, or a range of bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ...model.intervals import Ints
from ..columns.ranges import LARGEST, between, offsets, packed, sizes, slices
from .schema import messages

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_INVALID = "Error parsing message"


def integer(number: int) -> int:
    return number << 3 | _VARINT


def nested(number: int) -> int:
    """The tag of a message, a string or bytes."""
    return number << 3 | _BYTES


class Messages(NamedTuple):
    """Methods raise `DecodeError` if any message is invalid."""

    data: bytes
    ranges: Ints

    @classmethod
    def of(cls, items: list[bytes]) -> Messages:
        data, ranges = packed(items)
        return cls(_checked(data), ranges)

    @classmethod
    def whole(cls, message: bytes) -> Messages:
        return cls(_checked(message), between(0, len(message)))

    @classmethod
    def joined(cls, parts: list[Messages]) -> Messages:
        if parts and all(part.data is parts[0].data for part in parts):
            return cls(parts[0].data, np.concatenate([part.ranges for part in parts]))
        return cls.of([item for part in parts for item in part.items()])

    def inside(self, number: int) -> Messages:
        """All the messages that these hold in a field."""
        return self.at(self.every(nested(number))[1])

    def split(self, number: int) -> Iterator[tuple[bytes, Messages]]:
        """For each of a few large messages: it without a repeated field, and that field's items."""
        for row in range(len(self.ranges)):
            one = self.take(slice(row, row + 1))
            message = _repeated(number).FromString(*one.items())
            items = Messages.of(message.items[:])
            message.ClearField("items")
            yield message.SerializeToString(), items

    def at(self, ranges: Ints) -> Messages:
        return Messages(self.data, ranges)

    def take(self, rows: Any) -> Messages:
        return self.at(self.ranges[rows])

    def items(self) -> list[bytes]:
        return slices(self.data, self.ranges)

    def last(self, *tags: int) -> list[Ints]:
        """For each tag, each message's last value of it, or 0."""
        columns = [np.zeros(len(self.ranges), np.int64) for _ in tags]
        for rows, found_tags, values in _fields(self):
            for tag, column in zip(tags, columns, strict=True):
                column[rows[found_tags == tag]] = values[found_tags == tag]
        return columns

    def every(self, tag: int) -> tuple[Ints, Ints]:
        """How often each message has a field, and all its values in order."""
        nothing = np.zeros((2, 0), np.int64)
        pairs = [np.array([rows, values])[:, tags == tag] for rows, tags, values in _fields(self)]
        owners, values = np.concatenate([nothing, *pairs], axis=1)
        counts = np.bincount(owners, minlength=len(self.ranges))
        return counts, values[np.argsort(owners, kind="stable")]


def owners(counts: Ints) -> Ints:
    """For each value from `Messages.every`, the index of its message."""
    return np.repeat(np.arange(len(counts)), counts)


def _checked(data: bytes) -> bytes:
    if len(data) > LARGEST:
        raise DecodeError("a message is larger than 2 GB")
    return data


@cache
def _repeated(number: int) -> Any:
    return messages(Repeated=f"items:bytes*={number}").Repeated


def _fields(found: Messages) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Reads the first field of all messages, then the second, and so on: rows, tags and values.

    The value of a field of fixed size is not read.
    """
    data = np.frombuffer(found.data, np.uint8)
    rows = np.flatnonzero(sizes(found.ranges))
    at = offsets(found.ranges[rows])
    end = at + sizes(found.ranges[rows])
    while len(rows):
        tags, at = _varints(data, at, end)
        kind = tags & 7
        has_varint = (kind == _VARINT) | (kind == _BYTES)
        values = np.zeros_like(tags)
        values[has_varint], at[has_varint] = _varints(data, at[has_varint], end[has_varint])
        size = np.where(kind == _BYTES, values, 8 * (kind == _FIXED64) + 4 * (kind == _FIXED32))
        is_field = (tags >= 8) & (tags < 1 << 32) & (has_varint | (size > 0))
        if not (is_field & (size >= 0) & (size <= end - at)).all():
            raise DecodeError(_INVALID)
        yield rows, tags, np.where(kind == _BYTES, at << 32 | size, values)
        at += size
        if not (more := at < end).all():
            rows, at, end = rows[more], at[more], end[more]


def _varints(data: NDArray[np.uint8], at: Ints, end: Ints) -> tuple[Ints, Ints]:
    """The varint at each offset, and the offset after it."""
    if (at >= end).any():
        raise DecodeError(_INVALID)
    byte = data[at]
    values, at = (byte & 0x7F).astype(np.int64), at + 1
    rows, shift = np.flatnonzero(byte >= 0x80), 7
    while len(rows):
        position = at[rows]
        if shift > 63 or (position >= end[rows]).any():
            raise DecodeError(_INVALID)
        byte = data[position]
        values[rows] |= (byte & 0x7F).astype(np.int64) << shift
        at[rows] = position + 1
        rows, shift = rows[byte >= 0x80], shift + 7
    return values, at
