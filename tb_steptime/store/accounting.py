"""Computing each traced step's op time, wall time and memory by op from a trace's spans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ..dialects import kernels as own_names
from ..frameworks import dialects
from ..frameworks.tensorflow.dialect.ops import by_name
from ..model.identity import Fingerprint
from ..model.intervals import Ints, covered, depths, share_out
from ..model.memory import Changes
from ..model.ops import WAITING
from ..model.roles import Role, where_op
from ..model.trace import Mark, Trace
from .traffic import Traffic, traffic


class Window(Struct, frozen=True, array_like=True):
    """A traced step."""

    mark: Mark
    input_after: int
    """The input wait between this step and the next."""
    device_busy: int | None
    """How long compute kernels ran, averaged over the accelerators; None if there are none."""
    retraced: str | None
    """The function that was traced or compiled in this step, if any."""
    marked: int
    """The middle of the step as the trace marks it. On a GPU, `mark` may begin later."""
    traffic: Traffic | None
    peak: int | None
    """Of its memory, if it has allocations. It only ranks the steps of a run."""


class Account(NamedTuple):
    """Each span's role, traced step and wall time."""

    windows: list[Window]
    role: Ints
    window: Ints
    wall: NDArray[np.float64]
    allocations: tuple[Ints, Ints, Ints]
    """Window, op and bytes of the allocations that are not attached to a span."""
    changes: Ints
    """The window of each of the trace's changes."""


def fingerprint_of(trace: Trace, profile: bool) -> Fingerprint:
    if trace.fingerprint:
        return trace.fingerprint
    first, last = int(trace.start.min()) // 1000, int(trace.end.max()) // 1000
    total = int(trace.duration.sum()) // 1000
    return Fingerprint(first, last, len(trace.op), total, 0, trace.origin.host, profile)


def account(trace: Trace) -> Account:
    """Computes the account.

    Modifies the trace: may add ops, and drops the profiler's bookkeeping.
    """
    whole = Mark(int(trace.start.min()), int(trace.end.max()), trace.origin.number, None, "capture")
    marks = trace.marks or [whole]
    dialect = dialects.named(trace.dialect)
    role = dialect.roles(trace)
    is_untyped = where_op(trace, lambda op: op.type == own_names.UNTYPED)
    untyped = np.flatnonzero(is_untyped & (role == Role.KERNEL))
    trace.specialise(untyped, np.zeros_like(untyped), lambda op, _: own_names.by_own_name(op))
    starts = np.array([mark.start for mark in marks], dtype=np.int64)
    launched = trace.start.copy()
    launched[list(trace.launches)] = list(trace.launches.values())
    window = _window_of(starts, launched)
    end = trace.end

    # A step lasts until its kernels have finished or the next step starts. If the host runs ahead
    # of the device, the next step starts only when those kernels have finished.
    ends = np.array([mark.end for mark in marks], dtype=np.int64)
    kernels = role == Role.KERNEL
    np.maximum.at(ends, window[kernels], end[kernels])
    done = np.full(len(marks), starts[0])
    np.maximum.at(done, window[kernels], end[kernels])
    if trace.launches:
        starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(done)[:-1])
        ends = np.maximum(ends, starts)
    ends[:-1] = np.minimum(ends[:-1], starts[1:])

    counted = np.flatnonzero((role == Role.OP) | kernels | (role == Role.LAUNCH))
    low, high = starts[window[counted]], ends[window[counted]]
    waiting = where_op(trace, lambda op: op.category in WAITING)[counted]
    rank = np.where(role[counted] == Role.LAUNCH, 2, waiting)
    first, last = np.clip(trace.start[counted], low, high), np.clip(end[counted], low, high)
    wall = np.zeros(len(role))
    wall[counted] = share_out(first, last, rank)

    _share_python(trace, role, wall, (first, last))

    fetches = where_op(trace, lambda op: op.category == "input") & (role == Role.OP)
    following = np.append(starts[1:], ends[-1])
    after = covered(ends, following, trace.start[fetches], end[fetches])
    busy = _device_busy(trace, kernels, starts, ends)
    kinds = _kinds(trace, marks, window[counted], trace.op[counted])
    compiles = reversed(dialect.compiles(trace))  # so that the first in each step wins
    retraced = {int(_window_of(starts, np.array(time))): name for time, name in compiles}
    sent = traffic(trace, role, window, len(marks))
    changed, peaks = _peaks(trace.changes, starts)
    windows = [
        Window(
            replace(mark, start=int(starts[i]), end=int(ends[i]), kind=kinds[i]),
            int(after[i]),
            busy[i],
            retraced.get(i),
            (mark.start + mark.end) // 2,
            sent[i],
            peaks[i],
        )
        for i, mark in enumerate(marks)
    ]
    return Account(windows, role, window, wall, _allocations(trace, starts), changed)


def _share_python(
    trace: Trace, role: Ints, wall: NDArray[np.float64], ops: tuple[Ints, Ints]
) -> None:
    """In eager code, assigns the time in which no op runs to the innermost layer call."""
    calls = np.flatnonzero(role == Role.PYTHON)
    if len(calls):
        start, end = trace.start[calls], trace.end[calls]
        depth = depths(trace.lane[calls], start, end)
        rank = np.concatenate([1 + depth.max() - depth, np.zeros_like(ops[0])])
        shares = share_out(np.concatenate([start, ops[0]]), np.concatenate([end, ops[1]]), rank)
        wall[calls] = shares[: len(calls)]


def _window_of(starts: Ints, times: Ints) -> Ints:
    """For each time, the latest step that has started, so an op need not lie inside a marker."""
    return np.maximum(np.searchsorted(starts, times, side="right") - 1, 0)


def _kinds(trace: Trace, marks: list[Mark], window: Ints, op: Ints) -> list[str]:
    """Returns each step's kind.

    A marker without ops, which a profiler leaves when it stops, does not count as a step of the
    kind that it names.
    """
    counts = np.bincount(window, minlength=len(marks))
    kinds = [mark.kind if n or not len(op) else None for mark, n in zip(marks, counts, strict=True)]
    if all(kinds):
        return list(filter(None, kinds))
    kind_of = dialects.named(trace.dialect).kind_of
    by_step = np.split(op[np.argsort(window, kind="stable")], np.cumsum(counts)[:-1])
    return [
        kind or kind_of(trace.ops[index] for index in np.flatnonzero(np.bincount(mine))[::-1])
        for kind, mine in zip(kinds, by_step, strict=True)
    ]


def _device_busy(
    trace: Trace, kernels: NDArray[np.bool_], starts: Ints, ends: Ints
) -> list[int | None]:
    computing = kernels & where_op(trace, lambda op: op.category == "compute")
    names = [lane.device.partition("/stream:")[0] for lane in trace.lanes]
    device = np.unique(names, return_inverse=True)[1][trace.lane[computing]]
    start, end = trace.start[computing], trace.end[computing]
    each = [covered(starts, ends, start[device == d], end[device == d]) for d in np.unique(device)]
    return [int(mean) for mean in np.mean(each, axis=0)] if each else [None] * len(starts)


def _allocations(trace: Trace, starts: Ints) -> tuple[Ints, Ints, Ints]:
    ops = by_name(trace, [name for _, name, _ in trace.allocations])
    rows = [(time, op, size) for (time, _, size), op in zip(trace.allocations, ops, strict=True)]
    time, op, size = np.array(rows, dtype=np.int64).reshape(-1, 3).T
    return _window_of(starts, time), op, size


def _peaks(changes: Changes | None, starts: Ints) -> tuple[Ints, list[int | None]]:
    """Each change's traced step, and each step's highest level, or else its highest rise."""
    if changes is None:
        return np.zeros(0, np.int64), [None] * len(starts)
    window = _window_of(starts, changes.time)
    edges = np.searchsorted(window, np.arange(1, len(starts)))
    parts = zip(np.split(changes.level, edges), np.split(changes.bytes, edges), strict=True)
    return window, [
        int(max(level.max(), size.cumsum().max(), 0)) if len(size) else None
        for level, size in parts
    ]
