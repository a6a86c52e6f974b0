"""Which spans count. A trace lists an op up to three times, and nests it in others."""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import IntEnum

import numpy as np
from msgspec.structs import replace

from .intervals import Ints, Mask, depths, in_order, innermost
from .ops import EAGER, category_of, is_container
from .trace import Lane, Op, Trace


class Role(IntEnum):
    OTHER = 0  # the runtime's own spans, and ops that hold other ops
    OP = 1  # counts as op time
    KERNEL = 2  # counts as op time, on an accelerator
    LAUNCH = 3  # the host's side of an op that ran on an accelerator
    REPEAT = 4  # listed elsewhere too
    STAGE = 5  # a `tf.data` iterator
    FUNCTION = 6  # an op of a `tf.data` stage's function


_GPU = re.compile(r"(?i)[/:](gpu|tpu):(\d+)")


def is_stream(lane: Lane) -> bool:
    """Whether a lane holds what an accelerator did, as opposed to what its host did."""
    if "/stream:" in lane.device or "/memcpy" in lane.device:
        return True
    on_device = lane.device.startswith(("/device:GPU", "/device:TPU", "/gpu:")) or (
        "(GPU " in lane.device
    )
    return on_device and lane.thread.lower().startswith(("stream", "xla ops"))


def where_op(trace: Trace, test: Callable[[Op], object]) -> Mask:
    return np.array([bool(test(op)) for op in trace.ops], dtype=bool)[trace.op]


def holders(trace: Trace, mask: Mask, outermost: bool = False) -> Ints:
    """For each span, the span of `mask` on its own lane that holds its start, or -1."""
    found = np.full(len(mask), -1, dtype=np.int64)
    end = trace.end
    for lane in np.unique(trace.lane[mask]):
        outer = np.flatnonzero(mask & (trace.lane == lane))
        if outermost:
            outer = outer[depths(trace.lane[outer], trace.start[outer], end[outer]) == 0]
        mine = np.flatnonzero(trace.lane == lane)
        at = innermost(trace.start[outer], end[outer], trace.start[mine])
        found[mine[at >= 0]] = outer[at[at >= 0]]
    return found


def _where_lane(trace: Trace, test: Callable[[Lane], object]) -> Mask:
    return np.array([bool(test(lane)) for lane in trace.lanes], dtype=bool)[trace.lane]


def assign_roles(trace: Trace) -> Ints:
    """The role of each span, once `tf.data` functions have been tied to their stages.

    May add an op to the trace, for an input wait that no op stands for.
    """
    role = np.where(where_op(trace, lambda op: op.type), Role.OP, Role.OTHER).astype(np.int64)
    staged = where_op(trace, lambda op: op.stage)
    role[staged] = np.where(role[staged] == Role.OP, Role.FUNCTION, Role.STAGE)
    stream = _where_lane(trace, is_stream)
    role[stream & (role == Role.OP)] = Role.KERNEL
    if trace.producer == "session":
        _session_repeats(trace, role)
    else:
        _profiler_repeats(trace, role, stream)
    _drop_containers(trace, role)
    if trace.producer == "profiler":
        _choose_eager(trace, role)
    if trace.producer != "session":
        _keep_outermost(trace, role)
        _find_launches(trace, role)
    return role


def _session_repeats(trace: Trace, role: Ints) -> None:
    """The numbered streams repeat `stream:all` and `memcpy`; `/host:CPU` repeats the devices."""
    devices = {lane.device for lane in trace.lanes}
    summed = {name.removesuffix("/stream:all") for name in devices if name.endswith("/stream:all")}
    numbered = {name.partition("/stream:")[0] for name in devices if "/stream:" in name} - summed
    repeats = {name for name in devices if re.sub(r"/stream:\d.*", "", name) in summed} - summed
    repeats |= {gpu + "/memcpy" for gpu in numbered}
    role[_where_lane(trace, lambda lane: lane.device in repeats)] = Role.REPEAT
    launching = _where_lane(trace, lambda lane: _GPU.search(lane.device) and not is_stream(lane))
    computing = where_op(trace, lambda op: category_of(op.type) == "compute")
    role[launching & computing & (role == Role.OP)] = Role.LAUNCH
    if any("/job:" in name for name in devices):
        host = _where_lane(trace, lambda lane: "/host:" in lane.device)
        role[host & (role == Role.OP)] = Role.REPEAT


def _profiler_repeats(trace: Trace, role: Ints, stream: Mask) -> None:
    """An accelerator's other lines (ops, name scopes, steps) are derived from its streams."""
    with_streams = {lane.device for lane in trace.lanes if is_stream(lane)}
    role[_where_lane(trace, lambda lane: lane.device in with_streams) & ~stream] = Role.REPEAT
    # The training loop's wait is an op in a graph, but only the root iterator in eager code.
    roots = where_op(trace, lambda op: op.stage.count("::") == 1 and not op.type)
    fetches = where_op(trace, lambda op: "GetNext" in op.type and not op.name.startswith(EAGER))
    if roots.any() and not (fetches & (role == Role.OP)).any():
        role[roots] = Role.OP
        trace.op[roots] = len(trace.ops)
        trace.ops = [*trace.ops, Op("IteratorGetNext", "IteratorGetNext")]


def _drop_containers(trace: Trace, role: Ints) -> None:
    container = where_op(trace, lambda op: is_container(op.type))
    counted = (role == Role.OP) | (role == Role.KERNEL)
    inner = np.sort(trace.start[counted & ~container])
    mine = np.flatnonzero(container & counted)
    holds = np.searchsorted(inner, trace.end[mine]) > np.searchsorted(inner, trace.start[mine])
    role[mine[holds]] = Role.OTHER


def _choose_eager(trace: Trace, role: Ints) -> None:
    """Eager ops count in eager code; beside a graph they are the loop's bookkeeping."""
    eager = where_op(trace, lambda op: op.name.startswith(EAGER)) & (role == Role.OP)
    computing = where_op(trace, lambda op: op.type and category_of(op.type) == "compute")
    graph = computing & ~eager & ((role == Role.OP) | (role == Role.KERNEL))
    calls = where_op(trace, lambda op: op.layer and not op.type)
    functions = where_op(trace, lambda op: op.name.startswith("EagerLocalExecute: __inference"))
    in_graphs = max(trace.duration[graph].sum(), trace.duration[functions].sum())
    if calls.any() or trace.duration[eager & computing].sum() > in_graphs:
        holder = holders(trace, calls)
        mine = np.flatnonzero(eager & computing & (holder >= 0))
        layers = [op.layer for op in trace.ops]
        trace.specialise(mine, trace.op[holder[mine]], lambda op, i: replace(op, layer=layers[i]))
        eager &= ~computing
    role[eager] = Role.OTHER


def _keep_outermost(trace: Trace, role: Ints) -> None:
    """An op that calls another on its own thread already holds that time."""
    mine = np.flatnonzero(role == Role.OP)
    end = trace.end
    order = mine[in_order(trace.lane[mine], trace.start[mine], end[mine])]
    for lane in np.split(order, np.flatnonzero(np.diff(trace.lane[order])) + 1):
        reach = np.maximum.accumulate(end[lane])[:-1]
        inside = (end[lane][1:] <= reach) & (trace.start[lane][1:] < reach)
        role[lane[1:][inside]] = Role.OTHER


def _find_launches(trace: Trace, role: Ints) -> None:
    kernels = {trace.ops[index].name for index in np.unique(trace.op[role == Role.KERNEL])}
    if not kernels:
        return
    # PyTorch runs a model on one kind of device, and names kernels apart from their ops.
    launches = where_op(
        trace,
        lambda op: (
            op.type
            and category_of(op.type) in ("compute", "copy")
            and (trace.producer == "torch" or op.name in kernels or op.name.startswith(EAGER))
        ),
    )
    role[launches & (role == Role.OP)] = Role.LAUNCH
