"""Grouping the rows that are alike, so that only one of each group needs to be decoded.

Groups are numbered in order of appearance. Both functions return each row's group, and each
group's first row.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import count

import numpy as np

from ..model.codes import distinct, first_rows
from ..model.intervals import Ints


def group_values(values: Iterable[Hashable]) -> tuple[Ints, Ints]:
    seen: dict[Hashable, int] = {}
    first = np.fromiter(map(seen.setdefault, values, count()), np.int64)
    firsts, groups = distinct(first)
    return groups, firsts


def group_codes(*columns: Ints) -> tuple[Ints, Ints]:
    """Groups the rows of columns of integers."""
    keys, groups = distinct(columns[0])
    for column in columns[1:]:
        values, codes = distinct(column)
        keys, groups = distinct(groups * len(values) + codes)
    firsts, numbers = np.unique(first_rows(groups, len(keys)), return_inverse=True)
    return numbers[groups], firsts
