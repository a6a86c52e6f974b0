"""Columns of byte strings, kept as ranges of one buffer: `offset << 32 | size`, or 0 if absent."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ...model.intervals import Ints

LARGEST = (1 << 31) - 1
"""The size of the largest buffer that ranges can describe."""


def between(start: Any, end: Any) -> Ints:
    return np.atleast_1d(np.asarray(start, np.int64) << 32 | np.asarray(end - start, np.int64))


def offsets(ranges: Ints) -> Ints:
    return ranges >> 32


def sizes(ranges: Ints) -> Ints:
    return ranges & 0xFFFFFFFF


def packed(items: Sequence[bytes]) -> tuple[bytes, Ints]:
    """Joins byte strings into a buffer, and returns it with their ranges."""
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    # `bytes.join` needs 80 bytes of bookkeeping per item.
    data = b"".join([b"".join(items[at : at + 4096]) for at in range(0, len(items), 4096)])
    return data, (np.cumsum(lengths) - lengths) << 32 | lengths


def slices(data: bytes, ranges: Ints) -> list[bytes]:
    bounds = zip(offsets(ranges).tolist(), sizes(ranges).tolist(), strict=True)
    return [data[at : at + size] for at, size in bounds]


def group(data: bytes, *columns: Ints) -> tuple[Ints, Ints]:
    """Like `group_values`, for the rows of one or more columns of ranges."""
    return group_values(zip(*(slices(data, column) for column in columns), strict=True))


def group_values(values: Iterable[Hashable]) -> tuple[Ints, Ints]:
    """Numbers distinct values in order of appearance.

    Returns each row's number, and each number's first row.
    """
    seen: dict[Hashable, int] = {}
    first = np.array([seen.setdefault(value, row) for row, value in enumerate(values)], np.int64)
    firsts = np.fromiter(seen.values(), np.int64, len(seen))
    return np.searchsorted(firsts, first), firsts


def group_codes(*columns: Ints) -> tuple[Ints, Ints]:
    """Like `group_values`, for the rows of columns of integers."""
    rows = np.ascontiguousarray(np.stack(columns, axis=1), np.int64)
    at = np.arange(len(rows)) * 8 * len(columns)
    return group(rows.tobytes(), at << 32 | 8 * len(columns))
