"""Samples and hashes of any framework's arrays. Only a trial uses them, and so needs NumPy."""

from __future__ import annotations

import functools
import operator
import zlib
from collections.abc import Mapping
from typing import Any, Iterator

from ..base.guard import guarded

ROW_VALUES = 1024
"""A longer row is hashed by this many of its values, evenly spaced."""


def leaves(value: Any) -> Iterator[Any]:
    """The arrays and numbers in nested lists and mappings."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for each in value:
            yield from leaves(each)
    elif isinstance(value, float) or (hasattr(value, "shape") and hasattr(value, "dtype")):
        yield value


def shape_of(leaf: Any) -> tuple[int, ...]:
    return tuple(getattr(leaf, "shape", ()))


def size_of(leaf: Any) -> int:
    return functools.reduce(operator.mul, shape_of(leaf), 1)


def is_float(leaf: Any) -> bool:
    return "float" in str(getattr(leaf, "dtype", "float"))


def _spaced(table: Any, most: int) -> Any:
    return table[:, :: -(-table.shape[1] // most) or 1]


def held(leaf: Any, rows: int, most: int) -> Any:
    """What `values` needs of an array that may change, without waiting for its device."""
    if hasattr(leaf, "detach"):
        return _spaced(leaf.detach().reshape(rows, -1), most).clone()
    return _spaced(leaf.reshape(rows, -1), most).copy() if hasattr(leaf, "flags") else leaf


def values(leaf: Any, rows: int, most: int) -> Any:
    """A table of floats, with at most `most` for each row. A text becomes its checksum."""
    import numpy

    if hasattr(leaf, "detach"):
        leaf = _spaced(leaf.detach().reshape(rows, -1), most).cpu().double()
    table = _spaced(numpy.asarray(leaf).reshape(rows, -1), most)
    if table.dtype.kind in "OSU":
        sums = [zlib.crc32(repr(each).encode()) for each in table.flat]
        table = numpy.reshape(sums, table.shape)
    return table.astype("float64")


@functools.lru_cache(maxsize=1)
def _factors() -> Any:
    import numpy

    return numpy.random.RandomState(0).randint(1 << 15, 1 << 16, ROW_VALUES).astype("float64")


def row_hashes(parts: list[Any], rows: int) -> Any:
    """One number for each row of a batch. Rows that differ by rounding get numbers as close.

    It is a sum of the values, each times a fixed factor, so padding with zeros doesn't change it.
    """
    import numpy

    total = numpy.zeros(rows)
    for part in parts:
        with guarded():  # it is ragged or sparse, or its buffer was given away
            table = numpy.nan_to_num(values(part, rows, ROW_VALUES), posinf=1, neginf=-1)
            total += (table * _factors()[: table.shape[1]]).sum(axis=1)
    return total
