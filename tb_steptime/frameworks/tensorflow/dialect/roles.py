"""The roles of TensorFlow's spans. A trace lists an op up to three times, and nests ops."""

from __future__ import annotations

import re

import numpy as np
from msgspec.structs import replace

from ....dialects import roles
from ....dialects.lanes import is_stream
from ....model.intervals import Ints, Mask, innermost
from ....model.roles import Role, holders, where_lane, where_op
from ....model.trace import Op, Trace
from .names import OP_OWNER
from .ops import EAGER, is_container, make_op
from .stages import on_fetch_threads, root_iterators, tie_in_profile, tie_in_session

_BOOKKEEPING = "ThreadpoolListener::"  # uninformative instants that make up half of a profile
_GPU = re.compile(r"(?i)[/:](gpu|tpu):(\d+)")


def in_session(trace: Trace) -> Ints:
    _drop_bookkeeping(trace)
    tie_in_session(trace)
    role = roles.by_op_and_lane(trace)
    _session_repeats(trace, role)
    roles.drop_containers(trace, role, is_container)
    return role


def in_profile(trace: Trace) -> Ints:
    _drop_bookkeeping(trace)
    tie_in_profile(trace)
    role = roles.by_op_and_lane(trace)
    roles.drop_derived_lanes(trace, role)
    _find_input_wait(trace, role)
    roles.drop_containers(trace, role, is_container)
    _choose_eager(trace, role)
    roles.keep_outermost(trace, role)
    roles.find_launches(trace, role, also=lambda op: op.name.startswith(EAGER))
    return role


def graph_building(trace: Trace) -> list[tuple[int, str]]:
    """Returns the time and function of each graph build.

    The profiler marks a build inside a span that is named after the function.
    """
    building = where_op(trace, lambda op: op.name == "tf.function-graph_building")
    if not building.any():
        return []
    callers = holders(trace, ~building & np.isin(trace.lane, trace.lane[building]))
    return [
        (
            int(trace.start[span]),
            trace.ops[trace.op[callers[span]]].name if callers[span] >= 0 else "tf.function",
        )
        for span in np.flatnonzero(building)[np.argsort(trace.start[building], kind="stable")]
    ]


def _drop_bookkeeping(trace: Trace) -> None:
    if (noise := where_op(trace, lambda op: op.name.startswith(_BOOKKEEPING))).any():
        trace.keep(~noise)


def _session_repeats(trace: Trace, role: Ints) -> None:
    """The numbered streams repeat `stream:all` and `memcpy`; `/host:CPU` repeats the devices."""
    devices = {lane.device for lane in trace.lanes}
    summed = {name.removesuffix("/stream:all") for name in devices if name.endswith("/stream:all")}
    numbered = {name.partition("/stream:")[0] for name in devices if "/stream:" in name} - summed
    repeats = {name for name in devices if re.sub(r"/stream:\d.*", "", name) in summed} - summed
    repeats |= {gpu + "/memcpy" for gpu in numbered}
    role[where_lane(trace, lambda lane: lane.device in repeats)] = Role.REPEAT
    launching = where_lane(trace, lambda lane: _GPU.search(lane.device) and not is_stream(lane))
    computing = where_op(trace, lambda op: op.category == "compute")
    role[launching & computing & (role == Role.OP)] = Role.LAUNCH
    if any("/job:" in name for name in devices):
        host = where_lane(trace, lambda lane: "/host:" in lane.device)
        role[host & (role == Role.OP)] = Role.REPEAT


def _find_input_wait(trace: Trace, role: Ints) -> None:
    """Marks the input wait: the span of the fetch op, or else the span of the root iterator.

    Eager code has no fetch op, and a fetch op that hands its work to another thread returns at
    once.
    """
    roots = root_iterators(trace)
    fetches = where_op(trace, lambda op: "GetNext" in op.type and not op.name.startswith(EAGER))
    fetches &= role == Role.OP
    if fetches.any():
        roots &= on_fetch_threads(trace) & (holders(trace, fetches) < 0)
    if roots.any():
        role[roots] = Role.OP
        trace.op[roots] = len(trace.ops)
        trace.ops = [*trace.ops, make_op("IteratorGetNext", "IteratorGetNext")]


def _choose_eager(trace: Trace, role: Ints) -> None:
    """Counts eager ops only in eager code. Next to a graph, they are the loop's bookkeeping."""
    eager = where_op(trace, lambda op: op.name.startswith(EAGER)) & (role == Role.OP)
    computing = where_op(trace, lambda op: op.type and op.category == "compute")
    graph = computing & ~eager & ((role == Role.OP) | (role == Role.KERNEL))
    calls = where_op(trace, lambda op: op.layer and not op.type and op.name != OP_OWNER)
    notes = where_op(trace, lambda op: op.name == OP_OWNER)
    functions = where_op(trace, lambda op: op.name.startswith("EagerLocalExecute: __inference"))
    in_graphs = max(trace.duration[graph].sum(), trace.duration[functions].sum())
    if calls.any() or trace.duration[eager & computing].sum() > in_graphs:
        role[calls] = Role.PYTHON
        _own_eager_ops(trace, eager, computing, calls, notes)
        eager &= ~computing
    role[eager] = Role.OTHER


def _own_eager_ops(trace: Trace, eager: Mask, computing: Mask, calls: Mask, notes: Mask) -> None:
    """Gives each eager op the layer of the call around it, or of the note after it.

    A kernel gets the layer of the op that launched it.
    """
    owner = holders(trace, calls)
    for lane in np.unique(trace.lane[notes]):
        ops, after = (np.flatnonzero(mask & (trace.lane == lane)) for mask in (eager, notes))
        ops = ops[np.argsort(trace.start[ops], kind="stable")]
        before = np.searchsorted(trace.start[ops], trace.start[after], side="right") - 1
        owner[ops[before[before >= 0]][::-1]] = after[before >= 0][::-1]
    mine = np.flatnonzero(eager & computing)
    if trace.launches and len(mine):
        kernels, times = np.array(list(trace.launches.items())).T
        launch = innermost(trace.start[mine], trace.end[mine], times)
        owner[kernels[launch >= 0]] = owner[mine[launch[launch >= 0]]]
        mine = np.concatenate([mine, kernels[launch >= 0]])
    mine, owners = mine[owner[mine] >= 0], trace.ops

    def owned(op: Op, at: int) -> Op:
        return replace(op, layer=owners[at].layer, phase=owners[at].phase)

    trace.specialise(mine, trace.op[owner[mine]], owned)
