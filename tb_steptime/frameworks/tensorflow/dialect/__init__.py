"""TensorFlow: the StepStats of a session, and the profiler of TensorFlow 2, which JAX uses too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ....dialects import xla
from ....dialects.dialect import Clues, Dialect, Links
from ....dialects.lanes import note_launches
from ....model.trace import Lane, Op, Trace
from .kinds import kind_of
from .names import CALL, EXECUTOR, merged_op, profiler_op, session_op

if TYPE_CHECKING:
    from ....model.intervals import Ints


class _Session(Dialect):
    name = "tensorflow session"
    kind_of = staticmethod(kind_of)
    is_one_step = True

    def recognises(self, clues: Clues) -> bool:
        return clues.category == "Op" or any(name.endswith(" Compute") for name in clues.processes)

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        inputs: list[str] = []
        while (value := args.get(f"input{len(inputs)}")) is not None:
            inputs.append(str(value))
        node, op_type = str(args.get("name", name)), str(args.get("op", name))
        return session_op(lane.device, node, op_type, tuple(inputs))

    def roles(self, trace: Trace) -> Ints:
        from .roles import in_session

        return in_session(trace)


class _CallsAndLaunches(Links):
    arguments = ("id", "correlation_id")

    def __init__(self) -> None:
        self._calls: dict[int, int] = {}
        self._correlations: dict[int, str] = {}

    def note(self, span: int, op: Op, args: Mapping[str, Any]) -> None:
        if op.name.startswith((CALL, EXECUTOR)) and "id" in args:
            self._calls[span] = hash(str(args["id"]))
        if "correlation_id" in args:
            self._correlations[span] = str(args["correlation_id"])

    def apply(self, trace: Trace) -> None:
        trace.calls = self._calls
        note_launches(trace, self._correlations)


class _Profiler(Dialect):
    name = "tensorflow profiler"
    kind_of = staticmethod(kind_of)
    call_markers = ("EagerExecute: __inference", xla.JAX_CALL)

    def recognises(self, clues: Clues) -> bool:
        return any(name.startswith(("/host:", "/device:")) for name in clues.processes)

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        device, thread = lane.device, lane.thread
        on_stream = device.startswith("/device:") and thread.startswith(("Stream", "XLA Ops"))
        return merged_op(name, args) or profiler_op(name, args, on_stream)

    def links(self) -> Links:
        return _CallsAndLaunches()

    def roles(self, trace: Trace) -> Ints:
        from .roles import in_profile

        return in_profile(trace)

    def compiles(self, trace: Trace) -> list[tuple[int, str]]:
        from .roles import graph_building

        return graph_building(trace)


SESSION, PROFILER = _Session(), _Profiler()
