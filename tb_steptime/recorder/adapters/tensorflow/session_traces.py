"""Traces session calls with RunOptions, and keeps out of the way of the user's own traces.

A full trace needs the process's only profiler. A call that can't get the profiler fails after it
has updated the variables, so it can't be retried. Our traces and the user's must therefore never
overlap.
"""

from __future__ import annotations

import sys
import threading
import weakref
from contextlib import contextmanager
from functools import partial
from typing import Any, Iterator

from ... import kit
from . import graphs

_SOFTWARE_TRACE, _FULL_TRACE = 1, 3
_MOST_TRACES_IN_A_STEP = 8
_MOST_GRAPHS = 8
_OPTIONS = ("_class", "data_format", "frame_name", "padding")  # strings that are TensorFlow's own
_CLOCK_JUMP_US = 1000
_PATIENCE_S = 10  # our traced call might itself be waiting for the user's thread

_our_trace = threading.RLock()
_users: list[int] = []  # the threads that are running a trace of the user's
_others_trace = False  # a non-training thread has traced, and may again at any time


class _Traces(kit.Notes):
    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.graphs_written = 0
        self.last_step: kit.Step | None = None
        self.in_last_step = 0


def _protos() -> Any:
    return sys.modules["tensorflow.core.protobuf.config_pb2"]


@contextmanager
def users_turn() -> Iterator[None]:
    """Waits for our trace to end, and keeps us from starting another during the block."""
    global _others_trace
    thread = threading.get_ident()
    recorder = kit.current()
    _others_trace |= recorder is not None and not recorder.state.is_training_thread()
    _users.append(thread)
    try:
        if _our_trace.acquire(timeout=_PATIENCE_S):
            _our_trace.release()
        yield
    finally:
        _users.remove(thread)


@contextmanager
def _preparing(recorder: kit.Recorder) -> Iterator[None]:
    """Wraps setup work that serves many traces, and charges its time to the allowance."""
    start = kit.clock.now()
    recorder.capture.footprint.begin()
    try:
        with recorder.own_work("setup"):
            yield
    finally:
        recorder.capture.footprint.end()
    recorder.schedule.allowance.spend(start, kit.clock.now() - start)


def _level() -> int:
    """A software trace needs no profiler, but lacks tf.data's stages and a GPU's kernels."""
    return _SOFTWARE_TRACE if _others_trace else _FULL_TRACE


def _wanted(step: kit.Step | None) -> bool:
    if step is None or not step.wants_trace or len(step.afterwards) >= _MOST_TRACES_IN_A_STEP:
        return False
    return not _users and not kit.backend().profiler.is_in_use()


def run(call: kit.Call, recorder: kit.Recorder, step: kit.Step | None) -> kit.Running:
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
    """A callable's trace level is fixed, so a traced step runs a second, traced callable."""

    def __init__(self, options: Any, cost: int) -> None:
        self._cost = cost
        self._options = type(options)()
        self._options.CopyFrom(options)
        self.names = (*options.target, *options.fetch)
        self._is_traced = bool(options.run_options.trace_level)
        self.recording = 0  # the start time of the last recording that noted its session
        self._twin: Any = None
        self._twins_level = 0

    def is_idle(self, recorder: kit.Recorder, step: kit.Step) -> bool:
        """Whether `run` would have nothing to do."""
        return not (self._is_traced or step.wants_trace or recorder.schedule.awaits_first)

    def run(self, call: kit.Call, recorder: kit.Recorder, step: kit.Step | None) -> kit.Running:
        original, theirs = call.args[0], call.kwargs.get("run_metadata")
        if self._is_traced:
            yield from _users_trace(call, recorder, step, theirs, original._session)
        elif self._twins_level != _level():
            if step is not None and not self.is_idle(recorder, step):
                step.then(partial(self._prepare, recorder, step, original._session))
            yield
        elif step is not None and _wanted(step):
            metadata = _protos().RunMetadata()
            call.args = (self._twin, *call.args[1:])
            call.kwargs = {**call.kwargs, "run_metadata": metadata}
            yield from _own_trace(call, recorder, step, metadata, theirs, original._session)
        else:
            yield

    def _prepare(self, recorder: kit.Recorder, step: kit.Step, session: Any) -> None:
        """Builds the traced callable, which takes about as long as building the original did."""
        now = kit.clock.now()
        if recorder.tracing.is_due(step.kind) and recorder.schedule.affords_setup(now, self._cost):
            with _preparing(recorder):
                self._options.run_options.trace_level = level = _level()
                self._twin = session._make_callable_from_options(self._options)
                self._twins_level = level


def _users_trace(
    call: kit.Call, recorder: kit.Recorder, step: kit.Step | None, metadata: Any, session: Any
) -> kit.Running:
    kit.stop_all_tracing()
    with users_turn():
        yield
    if step is not None:
        _mark(recorder, step, session)
        if step.wants_trace and metadata is not None:
            step.then(partial(_keep, recorder, step, metadata, session))


def _own_trace(
    call: kit.Call,
    recorder: kit.Recorder,
    step: kit.Step,
    metadata: Any,
    theirs: Any,
    session: Any,
) -> kit.Running:
    _mark(recorder, step, session)
    with _our_trace:
        yield
    step.then(partial(_keep_and_free, recorder, step, metadata, session))
    if theirs is not None:  # the user's metadata gets what it would without the recorder
        theirs.CopyFrom(metadata)
        theirs.ClearField("step_stats")


def _keep_and_free(recorder: kit.Recorder, step: kit.Step, metadata: Any, session: Any) -> None:
    _keep(recorder, step, metadata, session)
    with recorder.own_work("trace"):
        metadata.ClearField("step_stats")


def _mark(recorder: kit.Recorder, step: kit.Step, session: Any) -> None:
    step.traced = True
    if step.wants_trace:
        recorder.capture.footprint.begin()
    if step.wants_trace or graphs.notes_of(session.graph).ops_seen:
        step.contents.counters.append(partial(graphs.describe_session, session.graph))


def _keep(recorder: kit.Recorder, step: kit.Step, metadata: Any, session: Any) -> None:
    traces = recorder.notes(_Traces)
    if session.graph not in traces.graphs and traces.graphs_written < _MOST_GRAPHS:
        traces.graphs.add(session.graph)
        traces.graphs_written += 1
        with _preparing(recorder):
            _write_graph(recorder, session.graph)
        if step.wants_trace:  # that has ended the count, and the trace is still to be written
            recorder.capture.footprint.begin()
    start = kit.clock.now()
    traces.in_last_step = traces.in_last_step + 1 if step is traces.last_step else 1
    traces.last_step = step
    with recorder.own_work("trace"):
        call = "" if traces.in_last_step == 1 else f"call{traces.in_last_step}_"
        tag = f"{call}{step.kind}_{step.number}"
        trace = {"tag": tag, "run_metadata": _on_our_clock(metadata).SerializeToString()}
        _add_event(recorder, step=step.number or 0, tagged_run_metadata=trace)
        recorder.writer.flush()  # now, so that its time and memory count as the recorder's
    now, schedule = kit.clock.now(), recorder.schedule
    schedule.traced(now, now - start + schedule.excess(step.duration))


def _on_our_clock(metadata: Any) -> Any:
    """The op times alone, since the rest may hold graphs with their constants.

    They are shifted from TensorFlow's wall clock, which may have been adjusted, to ours.
    """
    lead = kit.clock.lead() // 1000
    if abs(lead) < _CLOCK_JUMP_US:
        lead = 0
        if [field.name for field, _ in metadata.ListFields()] == ["step_stats"]:
            return metadata
    moved = type(metadata)(step_stats=metadata.step_stats)
    for node in (node for device in moved.step_stats.dev_stats for node in device.node_stats):
        node.all_start_micros += lead
        for change in (change for memory in node.memory for change in memory.allocation_records):
            change.alloc_micros += lead
    return moved


def _add_event(recorder: kit.Recorder, **fields: object) -> None:
    event = sys.modules["tensorflow.core.util.event_pb2"].Event
    recorder.log.events.append(event(wall_time=kit.clock.now() / 1e9, **fields).SerializeToString())


def _write_graph(recorder: kit.Recorder, graph: Any) -> None:
    try:
        graph_def = graph.as_graph_def()
    except ValueError as error:  # beyond protobuf's 2 GB
        kit.let_through(error)
        return
    functions = graph_def.library.function
    for nodes in (graph_def.node, *(function.node_def for function in functions)):
        for node in nodes:
            _empty(node.attr)
    kept = type(graph_def)(
        node=graph_def.node, library=graph_def.library, versions=graph_def.versions
    )
    _add_event(recorder, graph_def=kept.SerializeToString())


def _empty(attributes: Any) -> None:
    """Removes the values of constants and the user's strings. Types and shapes stay."""
    for name, value in attributes.items():
        if name in _OPTIONS:
            continue
        if value.s:
            value.s = b""
        if value.list.s:
            value.list.s[:] = [b""] * len(value.list.s)
        for tensor in (value.tensor, *value.list.tensor):
            for field, _ in tensor.ListFields():
                if field.name not in ("dtype", "tensor_shape"):
                    tensor.ClearField(field.name)
