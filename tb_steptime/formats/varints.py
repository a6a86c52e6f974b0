"""Reading the leading integer fields of very many protobuf messages at once.

Making a Python object of each of a profile's millions of events is what takes time and memory;
their first three fields are all that most of them are needed for.
"""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np

from ..model.intervals import Ints, Mask

_LONGEST = 10


def leading_fields(messages: Sequence[bytes], count: int) -> tuple[list[Ints], Mask]:
    """Fields 1 to `count` of each message (0 where absent), and which were laid out as usual.

    Usual means in the order of their numbers, and followed by nothing or by field `count + 1`.
    """
    end = np.cumsum(np.fromiter(map(len, messages), dtype=np.int64, count=len(messages)))
    at = np.concatenate([[0], end[:-1]]) if len(end) else end
    joined = io.BytesIO()  # `bytes.join` would take 80 bytes of bookkeeping for each
    joined.writelines(messages)
    joined.write(bytes((_LONGEST + 1) * count + 1))
    data = np.frombuffer(joined.getbuffer(), dtype=np.uint8)
    columns = []
    for number in range(1, count + 1):
        values = np.zeros(len(end), dtype=np.int64)
        going = np.flatnonzero((data[at] == number << 3) & (at < end))
        cursor = at[going] + 1
        for shift in range(0, 7 * _LONGEST, 7):
            byte = data[cursor]
            values[going] |= (byte & 0x7F).astype(np.int64) << shift
            cursor += 1
            more = byte >= 0x80
            if not more.all():
                at[going[~more]] = cursor[~more]
                going, cursor = going[more], cursor[more]
            if not len(going):
                break
        columns.append(values)
    return columns, (at == end) | ((at < end) & (data[at] >> 3 == count + 1))
