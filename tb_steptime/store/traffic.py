"""A trace's collectives, and how much of them its compute hides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..model import collectives
from ..model.intervals import Ints, Mask, share_out
from ..model.roles import Role, holders, where_op
from ..model.trace import Op, Trace


class Traffic(NamedTuple):
    """One traced step's work on the accelerator, or on the host if there is none."""

    first: int
    last: int
    compute: int
    """The time in which any compute ran. Each of the next two is what those before it leave."""
    exposed: int
    copies: int
    communication: int
    """The time in which any collective ran."""
    calls: list[tuple[str, int, int, int, int | None]]
    """Each collective's name, start, duration and exposed time. Where one trace tells when each
    rank was ready, there is also a row for each rank, which is then the last field."""


def _name(op: Op) -> str | None:
    if op.category != "communication":
        return None
    name = next(filter(collectives.is_collective, (op.kernel, op.name, op.type)), None)
    groups = (one for one in op.inputs if one.startswith(collectives.GROUP))
    return name and collectives.name_of(
        name, next((one.partition(": ")[2] for one in groups), None)
    )


def traffic(trace: Trace, role: Ints, window: Ints, count: int) -> list[Traffic | None]:
    """For each of `count` traced steps. Each is None if the trace has no collective or kernel."""
    kernels, is_call = role == Role.KERNEL, where_op(trace, _name)
    works = kernels if kernels.any() else role == Role.OP
    calls = is_call & (works if (is_call & works).any() else role == Role.OP)
    if not (calls.any() or kernels.any()):
        return [None] * count
    ticks = _ticks(trace, calls)
    computes = works & where_op(trace, lambda op: op.category == "compute") & (ticks < 0)
    copies = works & where_op(trace, lambda op: op.category in ("copy", "communication")) & ~calls
    level = np.select([computes, calls, copies], [0, 1, 2], -1)
    rows, sent = np.flatnonzero(level >= 0), np.flatnonzero(calls)
    start, end, wall = trace.start, trace.end, np.zeros(len(role))
    wall[rows] = share_out(start[rows], end[rows], level[rows])

    def by_window(spans: Ints, values: NDArray[np.float64]) -> list[int]:
        return list(map(round, np.bincount(window[spans], values, count)))

    sums = [by_window(rows, wall[rows] * (level[rows] == each)) for each in range(3)]
    sums.append(by_window(sent, share_out(start[sent], end[sent], np.zeros_like(sent))))
    first, last = np.full(count, end.max()), np.full(count, start.min())
    np.minimum.at(first, window[rows], start[rows])
    np.maximum.at(last, window[rows], end[rows])
    columns = zip(first.tolist(), last.tolist(), *sums, strict=True)
    found = [Traffic._make((*own, [])) for own in columns]
    names = {op: _name(trace.ops[op]) or "" for op in set(trace.op[sent].tolist())}
    for span in sent.tolist():
        times = int(start[span]), int(end[span] - start[span]), round(wall[span])
        found[window[span]].calls.append((names[trace.op[span]], *times, None))
    for tick in np.flatnonzero(ticks >= 0).tolist():
        span, left = ticks[tick], int(end[ticks[tick]] - start[tick])
        times = int(start[tick]), left, round(wall[span] * left / max(trace.duration[span], 1))
        found[window[span]].calls.append((str(span), *times, int(trace.ops[trace.op[tick]].name)))
    return [one if one.first <= one.last else None for one in found]


def _ticks(trace: Trace, calls: Mask) -> Ints:
    """In Horovod's timeline: for each span that says that a rank is ready, its negotiation."""
    waits = calls & where_op(trace, lambda op: op.name.startswith(collectives.NEGOTIATION))
    if not waits.any():
        return np.full(len(calls), -1)
    is_tick = where_op(trace, lambda op: op.name.isdecimal() and len(op.name) < 8)
    longer = replace(trace, duration=trace.duration + waits)  # the last is ready just as it ends
    return np.where(is_tick, holders(longer, waits), -1)
