"""An XPlane's lines as trace events, with every stat as an argument."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Raw

from ...frameworks.layers import LayerMap
from ...model.intervals import Ints
from ...model.trace import Op
from ..chrome.batch import Batch
from ..chrome.events import ABSENT, Event, encode, to_us
from ..groups import group_codes, group_values
from .planes import Line, Plane


def attribution(op: Op, layers: LayerMap) -> dict[str, Any]:
    if not op.type:
        return {}
    layer, phase = layers.attribute(op)
    args = {"node": op.name, "op": op.type, "layer": layer, "phase": phase.name.lower()}
    return args | {"inferred": True} if op.inferred else args


def as_events(
    plane: Plane, line: Line, pid: int, tid: int, op: Ints, extras: Sequence[dict[str, Any]]
) -> Batch:
    """`extras` has more arguments for each op. Only one of the events that are alike is decoded."""
    groups, firsts = group_codes(line.metadata, op, _same_stats(line))
    names = [plane.names.get(key, "") for key in line.metadata[firsts].tolist()]
    examples = zip(line.events(firsts), op[firsts].tolist(), strict=True)
    found = (_jsonable(plane.event_stats(data)) | extras[at] for data, at in examples)
    args = [Raw(encode(one)) if one else ABSENT for one in found]
    rows = zip(*(column.tolist() for column in (groups, *line.times())), strict=True)
    return Batch(
        [
            Event(
                "X", None, names[group], pid, tid, to_us(start), to_us(duration), None, args[group]
            )
            for group, start, duration in rows
        ]
    )


def _same_stats(line: Line) -> Ints:
    """A column that is equal only for events with the same stats."""
    owner, codes, _ = line.stats()
    edges = (np.searchsorted(owner, np.arange(len(line.row) + 1)) * codes.itemsize).tolist()
    data = codes.tobytes()
    return group_values([data[start:end] for start, end in pairwise(edges)])[0]


def _jsonable(stats: dict[str, Any]) -> dict[str, Any]:
    """Turns large integers into strings: viewers read numbers as doubles, which rounds ids."""
    return {k: str(v) if type(v) is int and abs(v) > 1 << 53 else v for k, v in stats.items()}
