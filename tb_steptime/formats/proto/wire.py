"""Fields of very many protobuf messages at once, as columns.

Parsing each message on its own would dominate the time. Messages in a row are one message, so a
single parse gathers all values of a field, if it is declared as repeated. A marker before each
message then tells whose each value is, since a message may leave a field out.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ...model.intervals import Ints
from .schema import messages

_MARKERS: tuple[dict[str, Any], ...] = (
    {"int64": 0, "bytes": b"\xff"},
    {"int64": int.from_bytes(os.urandom(8), "big", signed=True), "bytes": os.urandom(8) + b"."},
)
"""The first are the quickest, and serve unless a message has such a value itself."""
_DTYPES = {"int64": np.int64, "bytes": object}
_AT_ONCE = 1 << 13  # messages; with more, their buffers no longer fit the processor's cache


class Field(NamedTuple):
    kind: Literal["int64", "bytes"]
    number: int
    inside: tuple[int, ...] = ()
    """The numbers of the nested messages that lead to it."""


class Values(NamedTuple):
    """All that `size` messages hold in a field."""

    owner: Ints
    """For each value, the index of its message."""
    values: NDArray[Any]
    size: int

    def last(self) -> NDArray[Any]:
        """Each message's last value, which is zero or empty if it has none."""
        column = np.full(self.size, b"" if self.values.dtype == object else 0, self.values.dtype)
        column[self.owner] = self.values
        return column

    def first(self) -> NDArray[Any]:
        return Values(self.owner[::-1], self.values[::-1], self.size).last()


def every(items: Sequence[bytes], *fields: Field) -> list[Values]:
    """Raises `DecodeError`."""
    for attempt, markers in enumerate(_MARKERS):
        separator = _separator(fields, attempt)
        merged = separator.FromString(separator.SerializeToString().join([b"", *items]))
        found = []
        for field in fields:
            listed = _list(merged, field)
            column = np.array(listed if field.kind == "int64" else listed[:], _DTYPES[field.kind])
            own = np.flatnonzero(column != markers[field.kind])
            if len(column) - len(own) == len(items):
                found.append(Values(own - np.arange(1, len(own) + 1), column[own], len(items)))
        if len(found) == len(fields):
            return found
    raise DecodeError("Error parsing message")


def integers(items: Sequence[bytes], *numbers: int) -> list[Ints]:
    """For each of some fields, each message's last value, or 0. There may be millions."""
    columns = [np.zeros(len(items), np.int64) for _ in numbers]
    for at in range(0, len(items), _AT_ONCE):
        found = every(items[at : at + _AT_ONCE], *(Field("int64", number) for number in numbers))
        for column, (owner, values, _) in zip(columns, found, strict=True):
            column[at + owner] = values
    return columns


@cache
def _separator(fields: tuple[Field, ...], attempt: int) -> Any:
    """A message with a marker in each of the fields. Its class gathers their values."""
    declared: dict[str, dict[int, str]] = defaultdict(dict)
    for kind, number, inside in fields:
        name = "Message"
        for outer in inside:
            declared[name][outer] = f"{name}_{outer}"
            name = declared[name][outer]
        declared[name][number] = f"{kind}*"
    texts = {
        name: " ".join(f"field_{number}:{kind}={number}" for number, kind in own.items())
        for name, own in declared.items()
    }
    separator = messages(**texts).Message()
    for field in fields:
        _list(separator, field).append(_MARKERS[attempt][field.kind])
    return separator


def _list(message: Any, field: Field) -> Any:
    for number in (*field.inside, field.number):
        message = getattr(message, f"field_{number}")
    return message
