"""An XPlane's lines as trace events, with every stat as an argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Raw

from ...frameworks.layers import LayerMap
from ...model.intervals import Ints
from ...model.trace import Op
from ..chrome.batch import LONGEST_US, Batch, Columns
from ..chrome.events import ABSENT, Event, decoded, encode, to_us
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
    """`extras` has more arguments for each op. Each distinct stat is decoded once."""
    owner, codes, listed = line.stats()
    known = np.empty(len(listed), object)  # `fromiter` makes objects only from NumPy 1.23 on
    known[:] = list(map(_jsonable, plane.stat_items(listed)))
    has_value = known.astype(bool)[codes]
    stats = known[codes[has_value]].tolist()
    edges = np.searchsorted(owner[has_value], np.arange(len(op) + 1)).tolist()
    keys = line.metadata.tolist()
    names = {key: plane.names.get(key, "") for key in set(keys)}
    shared = {key: list(map(_jsonable, plane.shared.get(key, {}).items())) for key in names}
    start, duration = line.times()
    times = (map(to_us, column.tolist()) for column in (start, duration))
    columns = keys, edges, edges[1:], op.tolist(), *times
    events = []
    for key, first, last, at, ts, dur in zip(*columns, strict=False):
        args = dict(shared[key] + stats[first:last], **extras[at])
        events.append(Event("X", None, names[key], pid, tid, ts, dur, None, args or ABSENT))
    phase, lane = np.full(len(op), ord("X"), np.uint8), np.zeros_like(op)
    start, duration = np.clip([start, duration], -LONGEST_US * 1000, LONGEST_US * 1000)
    return Batch(events, Columns(phase, lane == 0, start, duration, lane, [(pid, tid)]))


def _jsonable(stat: Any) -> Any:
    """Turns a large integer into a string: viewers read numbers as doubles, which rounds ids."""
    kind = stat and type(stat[1])
    if kind in (bytes, float):  # as JSON has them: in base64, and without NaN
        return stat[0], decoded(Raw(encode(stat[1])))
    return (stat[0], str(stat[1])) if kind is int and abs(stat[1]) > 1 << 53 else stat
