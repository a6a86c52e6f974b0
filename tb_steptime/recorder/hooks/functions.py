"""Steps of a custom loop: outermost calls of a `tf.function`, and `next()` on a dataset."""

from __future__ import annotations

from typing import Any, Iterator

from .. import runtime
from ..core import Recorder, Step
from ..patching import Call, Installer, observe
from . import kinds

_KIND = "_steptime_kind"  # noted on a function, and on each of its traces

# One function can train or evaluate, by an argument. The trace that gets to run decides.
_undecided: Step | None = None


def _may_matter() -> bool:
    """False for the calls inside a step whose kind is known, which are most of them."""
    recorder = runtime.recorder
    step = recorder.step if recorder else None
    return step is None or step is _undecided or step.paused_at is not None


def _free_recorder() -> Recorder | None:
    recorder = runtime.recorder
    if recorder is not None and recorder.is_free() and runtime.executing_eagerly():
        return recorder
    return None


def _on_function(call: Call) -> Iterator[None]:
    global _undecided
    recorder = _free_recorder()
    if recorder is None or getattr(call.args[0], "_run_functions_eagerly", False):
        return
    notes = vars(call.args[0])
    step = recorder.begin(notes.get(_KIND, "other"), str(notes.get("_name", "function")))
    if step is not None:
        _undecided = step
        yield
        _undecided, notes[_KIND] = None, step.kind
        recorder.finish(step, call.error)


def _kind(concrete: Any) -> str:
    notes: dict[str, str] = vars(concrete)
    return notes.get(_KIND) or notes.setdefault(_KIND, kinds.of_function(concrete.graph))


def _on_concrete_function(call: Call) -> Iterator[None]:
    recorder, concrete = runtime.recorder, call.args[0]
    if recorder is None:
        return
    if _undecided is not None and _undecided is recorder.open_step():
        if runtime.executing_eagerly():
            _undecided.kind = _kind(concrete)
    elif _free_recorder():  # called directly, as a SavedModel's signature is
        step = recorder.begin(_kind(concrete), str(concrete.graph.name))
        if step is not None:
            yield
            recorder.finish(step, call.error)


def _on_next(call: Call) -> Iterator[None]:
    recorder = _free_recorder()
    step = recorder and recorder.begin("input", "next")
    if recorder and step:
        yield
        recorder.finish(step, call.error)


def _install_iterators(module: Any) -> None:
    iterator = "OwnedIterator" if hasattr(module, "OwnedIterator") else "IteratorV2"
    observe(module, f"{iterator}._next_internal", _on_next, _may_matter)


_PACKAGE = "tensorflow.python.eager.polymorphic_function"

INSTALLERS: list[tuple[str, Installer]] = [
    (
        f"{_PACKAGE}.polymorphic_function",
        lambda module: observe(module, "Function.__call__", _on_function, _may_matter),
    ),
    (
        f"{_PACKAGE}.concrete_function",
        lambda module: observe(
            module, "ConcreteFunction._call_flat", _on_concrete_function, _may_matter
        ),
    ),
    ("tensorflow.python.data.ops.iterator_ops", _install_iterators),
]
