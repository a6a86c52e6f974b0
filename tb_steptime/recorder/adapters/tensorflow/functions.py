"""Steps of a custom loop: outermost calls of a `tf.function`."""

from __future__ import annotations

import sys
from typing import Any

from ... import kit
from . import kinds
from .backend import GRAPHS

HOOKS = kit.Hooks("calls of a tf.function", "steps")

POLYMORPHIC = "tensorflow.python.eager.polymorphic_function"
FUNCTION = f"({POLYMORPHIC}.polymorphic_function|tensorflow.python.eager.def_function):Function"
_CONCRETE = "(polymorphic_function.concrete_|polymorphic_function.monomorphic_|)function"
CONCRETE_CALL = f"tensorflow.python.eager.{_CONCRETE}:ConcreteFunction._call_flat"
_KIND = "_steptime_kind"  # noted on a function, and on each of its traces

# One function may train or evaluate, depending on an argument. The trace that runs decides the
# step's kind.
_undecided: set[kit.Step] = set()


def _may_matter() -> bool:
    """False for most calls: those inside a step whose kind is already known."""
    recorder = kit.current()
    return recorder is not None and (bool(_undecided) or recorder.state.is_free())


def free_recorder() -> kit.Recorder | None:
    """The current recorder, if a call made here would be a step."""
    recorder = kit.current()
    is_free = recorder is not None and recorder.state.is_free() and GRAPHS.is_eager()
    return recorder if is_free else None


def _on_function(call: kit.Call) -> kit.Running:
    recorder = free_recorder()
    if recorder is None or _runs_eagerly(call.args[0]):
        return
    notes = vars(call.args[0])
    with recorder.steps.step(
        notes.get(_KIND, "other"), str(notes.get("_name", "function"))
    ) as step:
        if step is None:
            return
        _undecided.add(step)
        try:
            yield
        finally:
            _undecided.discard(step)
        notes[_KIND] = step.kind
        if step.kind == "train":
            step.runs(recorder.programs.number(call.args[0]))


def _runs_eagerly(function: Any) -> bool:
    """Whether `run_functions_eagerly` is on. The oldest versions keep that flag in a global."""
    flag = getattr(function, "_run_functions_eagerly", None)
    if flag is None:
        flag = getattr(sys.modules[type(function).__module__], "RUN_FUNCTIONS_EAGERLY", False)
    return bool(flag)


def _kind(concrete: Any) -> str:
    notes: dict[str, str] = vars(concrete)
    return notes.get(_KIND) or notes.setdefault(_KIND, kinds.of_function(concrete.graph))


def _on_concrete_function(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    concrete = call.args[0]
    step = recorder.state.open_step()
    if step is not None and step in _undecided:
        if GRAPHS.is_eager():
            step.kind = _kind(concrete)
    elif free_recorder():  # called directly, as a SavedModel's signature is
        with recorder.steps.step(_kind(concrete), str(concrete.graph.name)):
            yield


HOOKS.add(_on_function, f"{FUNCTION}.__call__", only_if=_may_matter)
HOOKS.add(_on_concrete_function, CONCRETE_CALL, only_if=_may_matter)
