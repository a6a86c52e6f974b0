"""`tf.data` in a trace: which stage runs each op of a user's function."""

from __future__ import annotations

import re

import numpy as np
from msgspec.structs import replace

from ....model.intervals import Ints, Mask, covered, innermost
from ....model.roles import where_lane, where_op
from ....model.trace import Trace
from .names import CALL
from .ops import EAGER

UNKNOWN_STAGE = "?"
_ASYNCHRONOUS = re.compile(r"Prefetch|Parallel|MapAndBatch|Model$|Root$|DataService|Snapshot")
_RUNS_FUNCTION = re.compile(r"Map|Filter|Interleave|Scan")
_BATCHES = re.compile(r"(Parallel|Padded|MapAnd)?Batch")
_ONE_FOR_ONE = re.compile(
    r"Root|Model|Prefetch|(Parallel)?Map(V2)?$|\w*Repeat$|Shuffle$|\w*Take$|Zip"
    r"|MaxIntraOpParallelism|PrivateThreadPool"
)


def parent_of(path: str) -> str:
    return path.rpartition("::")[0]


def is_asynchronous(path: str) -> bool:
    """Whether other threads do the stage's work, so that its own span is only waiting."""
    return _ASYNCHRONOUS.match(path.rpartition("::")[2]) is not None


def runs_function(path: str) -> bool:
    return _RUNS_FUNCTION.search(path.rpartition("::")[2]) is not None


def maps_each_input(path: str) -> bool:
    """Whether the stage calls its function once for each element that it reads."""
    return re.match(r"(Parallel)?Map", path.rpartition("::")[2]) is not None


def is_flattening(path: str) -> bool:
    """Whether the stage turns each input into a dataset, and yields that dataset's elements."""
    return re.search(r"FlatMap|Interleave", path.rpartition("::")[2]) is not None


def inputs_for_each_output(path: str, batch_size: int | None) -> int | None:
    """How many elements a stage reads for each one that it yields; None if that varies."""
    name = path.rpartition("::")[2]
    return batch_size if _BATCHES.match(name) else 1 if _ONE_FOR_ONE.match(name) else None


def tie_in_session(trace: Trace) -> None:
    _point_at_stages(
        trace, np.where(_graph_ops(trace) & _only_on_host(trace), 0, -1), [UNKNOWN_STAGE]
    )


def tie_in_profile(trace: Trace) -> None:
    is_op, paths = _graph_ops(trace), [UNKNOWN_STAGE]
    threads = where_lane(trace, lambda lane: lane.thread.startswith("tf_data_p"))
    stage = np.where(is_op & threads, 0, -1)
    _follow_calls(trace, is_op, stage, paths)
    if not trace.calls:
        stage[is_op & _while_fetching(trace)] = 0
    _point_at_stages(trace, stage, paths)


def root_iterators(trace: Trace) -> Mask:
    return where_op(trace, lambda op: op.stage.count("::") == 1 and not op.type)


def on_fetch_threads(trace: Trace) -> Mask:
    return where_lane(trace, lambda lane: lane.thread.startswith("tf_data_iterator_get_next"))


def _while_fetching(trace: Trace) -> Mask:
    """Finds the ops that run during the wait for a batch.

    The oldest profiles link no op to its stage, but these ops cannot be the model's, which needs
    the batch first.
    """
    waits = root_iterators(trace) & on_fetch_threads(trace)
    if not waits.any():
        return waits
    inside = covered(trace.start, trace.end, trace.start[waits], trace.end[waits])
    computing = where_op(trace, lambda op: op.category == "compute" and "/" not in op.name)
    found: Mask = computing & (trace.duration > 0) & (inside == trace.duration)
    return found


def _graph_ops(trace: Trace) -> Mask:
    return where_op(trace, lambda op: op.type and not op.name.startswith(EAGER))


def _point_at_stages(trace: Trace, stage: Ints, paths: list[str]) -> None:
    """Sets the stage on the ops of the spans of `tf.data` functions."""
    mine = np.flatnonzero(stage >= 0)
    trace.specialise(mine, stage[mine], lambda op, index: replace(op, stage=paths[index]))


def _only_on_host(trace: Trace) -> np.ndarray:
    """Finds the ops of `tf.data` functions: in a session, only `/host:CPU` lists them."""
    host = np.array(["/host:" in lane.device for lane in trace.lanes], dtype=bool)[trace.lane]
    if host.all() or not where_op(trace, lambda op: op.stage).any():
        return np.zeros_like(host)
    graph = {trace.ops[index].name for index in np.unique(trace.op[~host])}
    only: np.ndarray = host & where_op(trace, lambda op: op.name not in graph)
    return only


def _follow_calls(trace: Trace, is_op: np.ndarray, stage: Ints, paths: list[str]) -> None:
    """Sets each op's stage.

    The links lead from the op to its executor span, then to the call with the same id, then to the
    iterator that made the call.
    """
    if not trace.calls:
        return
    spans = np.fromiter(trace.calls, dtype=np.int64)
    is_call = where_op(trace, lambda op: op.name.startswith(CALL))[spans]
    iterators = where_op(trace, lambda op: op.stage)
    end = trace.end
    stage_of_call: dict[int, int] = {}
    for lane in np.unique(trace.lane[spans[is_call]]):
        calls = spans[is_call & (trace.lane[spans] == lane)]
        around = np.flatnonzero(iterators & (trace.lane == lane))
        for call, path in zip(calls, _callers(trace, calls, around), strict=True):
            if path not in paths:
                paths.append(path)
            stage_of_call[trace.calls[call]] = paths.index(path)
    executors = np.array([s for s in spans[~is_call] if trace.calls[s] in stage_of_call], np.int64)
    for lane in np.unique(trace.lane[executors]):
        outer = executors[trace.lane[executors] == lane]
        ops = np.flatnonzero(is_op & (trace.lane == lane))
        found = innermost(trace.start[outer], end[outer], trace.start[ops])
        stages = np.array([stage_of_call[trace.calls[span]] for span in outer])
        stage[ops[found >= 0]] = stages[found[found >= 0]]


def _callers(trace: Trace, calls: Ints, iterators: Ints) -> list[str]:
    """Returns the stage that made each call.

    That is the enclosing iterator or, on a stage's own thread, the consumer of the iterator that
    finished last.
    """
    if not len(iterators):
        return [UNKNOWN_STAGE] * len(calls)
    end = trace.end[iterators]
    inside = innermost(trace.start[iterators], end, trace.start[calls])
    by_end = np.lexsort((trace.duration[iterators], end))
    latest = np.maximum(np.searchsorted(end[by_end], trace.start[calls], side="right") - 1, 0)
    paths = [trace.ops[op].stage for op in trace.op[iterators]]
    return [
        paths[holder] if holder >= 0 else parent_of(paths[by_end[before]])
        for holder, before in zip(inside, latest, strict=True)
    ]
