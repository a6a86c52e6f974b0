"""Kineto's memory events, each with the op or the layer that it happened in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....model.intervals import Ints, Mask, depths, innermost
from ....model.memory import IN_TRACE, KINDS, UNKNOWN_LEVEL, Changes, busiest
from ....model.roles import where_op
from ....model.trace import Counter, Trace
from .names import is_layer_call

_HOST = ""


def _whole(value: object, otherwise: int = 0) -> int:
    return value if type(value) is int and abs(value) < 1 << 60 else otherwise


class Allocations:
    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[int, ...]]] = defaultdict(list)

    def note(self, lane: int, time: int, args: Mapping[str, Any]) -> None:
        """The host's own total counts only what was traced."""
        is_gpu = args.get("Device Type") == 1
        level = _whole(args.get("Total Allocated") if is_gpu else None, UNKNOWN_LEVEL)
        row = time, _whole(args.get("Addr")), _whole(args.get("Bytes")), lane, level
        self._rows[f"GPU {args.get('Device Id')}" if is_gpu else _HOST].append(row)

    def apply(self, trace: Trace, host_ops: Mask, freed: Mask, described: Ints) -> None:
        """`described` has each span's op, and `freed` the recorder's marks of older blocks."""
        each = {}
        for device, rows in self._rows.items():
            time, address, size, lane, level = np.array(rows, np.int64).T
            span = _spans(trace, host_ops, lane, time)
            is_counted = (span >= 0) & (size > 0)
            np.add.at(trace.bytes, span[is_counted], size[is_counted])
            # What no op allocated goes to the span that begins first, which is the step's own.
            op = described[np.where(span < 0, trace.start.argmin(), span)]
            each[device] = one = Changes.of(time, address, size, op, level)
            if device != _HOST and (level >= 0).all():
                trace.counters.append(Counter(device, one.time.tolist(), one.level.tolist()))
        if main := busiest(each):
            trace.changes = _with_older(main, trace, np.flatnonzero(freed), described)


def _spans(trace: Trace, host_ops: Mask, lanes: Ints, times: Ints) -> Ints:
    """The outermost op at each time, or else the innermost layer call, or else -1."""
    found, end = np.full(len(times), -1), trace.end
    for lane in np.unique(lanes):
        ops = np.flatnonzero(host_ops & (trace.lane == lane))
        ops = ops[depths(trace.lane[ops], trace.start[ops], end[ops]) == 0]
        for spans in (np.flatnonzero(where_op(trace, is_layer_call) & (trace.lane == lane)), ops):
            rows = np.flatnonzero(lanes == lane)
            at = innermost(trace.start[spans], end[spans], times[rows])
            found[rows[at >= 0]] = spans[at[at >= 0]]
    return found


def _with_older(changes: Changes, trace: Trace, marks: Ints, described: Ints) -> Changes:
    rows = []
    for span in marks.tolist():
        kind, size = (*trace.ops[trace.op[span]].inputs, "", "")[:2]
        if kind in KINDS and size.isdecimal() and len(size) < 18:
            facts = -int(size), described[span], UNKNOWN_LEVEL, KINDS.index(kind)
            rows.append((trace.start[span], IN_TRACE, *facts))
    older = np.array(rows, np.int64).reshape(-1, 6).T
    return Changes.of(*map(np.concatenate, zip(changes, older, strict=True)))
