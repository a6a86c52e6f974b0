"""Traces session calls with RunOptions, and keeps out of the way of the user's own traces.

A full trace needs the process's only profiler. A call that doesn't get it fails after it has
updated the variables, so it can't be repeated: the two sides must never meet.
"""

from __future__ import annotations

import sys
import threading
import time
import weakref
from contextlib import contextmanager
from functools import partial
from typing import Any, Iterator

from .. import event_file, runtime
from ..core import Part, Recorder, Step
from ..patching import Call

_SOFTWARE_TRACE, _FULL_TRACE = 1, 3
_MOST_TRACES_IN_A_STEP = 8
_MOST_GRAPHS = 8
_LARGEST_CONSTANT = 1024  # bytes; a larger one may be the user's whole data set
_PATIENCE_S = 10  # our traced call might itself be waiting for the user's thread

_our_trace = threading.RLock()
_users: list[int] = []  # the threads that are tracing on their own account
_others_trace = False  # a thread that doesn't train has done so, and may again at any time


class _Traces(Part):
    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.graphs_written = 0
        self.last_step: Step | None = None
        self.in_last_step = 0


def _protos() -> Any:
    return sys.modules["tensorflow.core.protobuf.config_pb2"]


@contextmanager
def users_turn() -> Iterator[None]:
    """Waits for our trace to end, and starts none meanwhile."""
    global _others_trace
    thread = threading.get_ident()
    _others_trace |= runtime.recorder is not None and thread != runtime.recorder.thread
    _users.append(thread)
    try:
        if _our_trace.acquire(timeout=_PATIENCE_S):
            _our_trace.release()
        yield
    finally:
        _users.remove(thread)


def _level() -> int:
    """A software trace needs no profiler, but lacks tf.data's stages and a GPU's kernels."""
    return _SOFTWARE_TRACE if _others_trace else _FULL_TRACE


def _wanted(step: Step | None) -> bool:
    if step is None or not step.wants_trace or len(step.afterwards) >= _MOST_TRACES_IN_A_STEP:
        return False
    return not _users and not runtime.profiler_is_on()


def run(call: Call, recorder: Recorder, step: Step | None) -> Iterator[None]:
    """Runs a call that has the signature of `Session.run`, with a trace if the step wants one."""
    if len(call.args) < 4 and "options" not in call.kwargs and not (step and step.wants_trace):
        yield
        return
    options, theirs = call.argument(3, "options"), call.argument(4, "run_metadata")
    if getattr(options, "trace_level", 0):
        yield from _users_trace(call, recorder, step, theirs, call.args[0])
    elif step is not None and _wanted(step):
        ours, metadata = _protos().RunOptions(), _protos().RunMetadata()
        if options is not None:
            ours.CopyFrom(options)
        ours.trace_level = _level()
        call.args = call.args[:3]
        call.kwargs = {**call.kwargs, "options": ours, "run_metadata": metadata}
        yield from _own_trace(call, recorder, step, metadata, theirs, call.args[0])
    else:
        yield


class Twins:
    """A callable's trace level is fixed, so a traced step goes through a second one."""

    def __init__(self, options: Any) -> None:
        self._options = type(options)()
        self._options.CopyFrom(options)
        self.names = (*options.target, *options.fetch)
        self._is_traced = bool(options.run_options.trace_level)
        self.recording = 0  # the last one to have taken note of its session
        self._twin: Any = None
        self._twins_level = 0

    def is_idle(self, recorder: Recorder, step: Step) -> bool:
        """Whether `run` would have nothing to do."""
        return not (self._is_traced or step.wants_trace or recorder.schedule.awaits_first)

    def run(self, call: Call, recorder: Recorder, step: Step | None) -> Iterator[None]:
        original, theirs = call.args[0], call.kwargs.get("run_metadata")
        if self._is_traced:
            yield from _users_trace(call, recorder, step, theirs, original._session)
        elif self._twins_level != _level():
            if step is not None and not self.is_idle(recorder, step):
                step.afterwards.append(partial(self._prepare, recorder, step, original._session))
            yield
        elif step is not None and _wanted(step):
            metadata = _protos().RunMetadata()
            call.args = (self._twin, *call.args[1:])
            call.kwargs = {**call.kwargs, "run_metadata": metadata}
            yield from _own_trace(call, recorder, step, metadata, theirs, original._session)
        else:
            yield

    def _prepare(self, recorder: Recorder, step: Step, session: Any) -> None:
        if recorder.schedule.due(step.kind) and not runtime.profiler_server:
            with recorder.own_work("setup"):
                self._options.run_options.trace_level = level = _level()
                self._twin = session._make_callable_from_options(self._options)
                self._twins_level = level


def _users_trace(
    call: Call, recorder: Recorder, step: Step | None, metadata: Any, session: Any
) -> Iterator[None]:
    recorder.capture.stop()
    with users_turn():
        yield
    if step is not None and call.error is None:
        step.traced = True
        if step.wants_trace and metadata is not None:
            step.afterwards.append(partial(_keep, recorder, step, metadata, session))


def _own_trace(
    call: Call, recorder: Recorder, step: Step, metadata: Any, theirs: Any, session: Any
) -> Iterator[None]:
    with _our_trace:
        yield
    step.traced = True
    if call.error is None:
        step.afterwards.append(partial(_keep, recorder, step, metadata, session))
        if theirs is not None:  # gets what it would have got without us
            theirs.CopyFrom(metadata)
            theirs.ClearField("step_stats")


def _keep(recorder: Recorder, step: Step, metadata: Any, session: Any) -> None:
    traces = recorder.part(_Traces)
    if session.graph not in traces.graphs and traces.graphs_written < _MOST_GRAPHS:
        traces.graphs.add(session.graph)
        traces.graphs_written += 1
        with recorder.own_work("setup"):
            _write_graph(recorder, session.graph)
    start = time.time_ns()
    traces.in_last_step = traces.in_last_step + 1 if step is traces.last_step else 1
    traces.last_step = step
    with recorder.own_work("trace"):
        call = "" if traces.in_last_step == 1 else f"call{traces.in_last_step}_"
        recorder.journal.events.append(
            event_file.run_metadata_event(
                step.number or 0, f"{call}{step.kind}_{step.number}", metadata.SerializeToString()
            )
        )
    now = time.time_ns()
    # Writing it out costs about as much again as encoding it.
    recorder.schedule.traced(now, 2 * (now - start) + recorder.schedule.excess(step.duration))


def _write_graph(recorder: Recorder, graph: Any) -> None:
    try:
        graph_def = graph.as_graph_def()
    except ValueError:  # beyond protobuf's 2 GB
        return
    functions = graph_def.library.function
    for nodes in (graph_def.node, *(function.node_def for function in functions)):
        for node in nodes:
            if node.op == "Const" and node.attr["value"].ByteSize() > _LARGEST_CONSTANT:
                tensor = node.attr["value"].tensor
                for field, _ in tensor.ListFields():
                    if field.name not in ("dtype", "tensor_shape"):
                        tensor.ClearField(field.name)
    recorder.journal.events.append(event_file.graph_event(graph_def.SerializeToString()))
