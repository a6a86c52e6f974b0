"""Writing JSON objects from columns."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.intervals import Ints
from .ranges import slices

ABSENT, NOT_PLAIN = -1, -2
"""In place of a number's decimal places: there is no value, or it does not fit the column."""


class Texts(NamedTuple):
    """Values that are JSON already. An empty range is left out."""

    data: bytes
    ranges: Ints

    def take(self, rows: Ints) -> Texts:
        return Texts(self.data, self.ranges[rows])


class Numbers(NamedTuple):
    """Each is `value / 10**scale`, written with its own number of decimal places."""

    values: Ints
    places: NDArray[np.int8]
    scale: int = 0


def constant(text: bytes, rows: int) -> Texts:
    return Texts(text, np.full(rows, len(text), np.int64))


def integers(values: Ints, present: NDArray[np.bool_] | None = None) -> Numbers:
    places = np.zeros(len(values), np.int8) if present is None else present.astype(np.int8) - 1
    return Numbers(values, places)


def write(members: Mapping[str, Texts | Numbers]) -> memoryview:
    """Returns an object for each row, separated by commas. The keys must need no escapes."""
    prefixes = [f'"{key}":'.encode() for key in members]
    cells = map(_members, prefixes, members.values())
    rows = (b"{%s}" % b",".join(filter(None, row)) for row in zip(*cells, strict=True))
    return memoryview(b",".join(rows))


def _members(prefix: bytes, column: Texts | Numbers) -> list[bytes]:
    if isinstance(column, Texts):
        return [text and prefix + text for text in slices(*column)]
    rows = zip(column.values.tolist(), column.places.tolist(), strict=True)
    if not column.scale:
        return [b"" if places < 0 else b"%s%d" % (prefix, value) for value, places in rows]
    return [
        b""
        if places < 0
        else prefix + f"{Decimal(value).scaleb(-column.scale):.{places}f}".encode()
        for value, places in rows
    ]
