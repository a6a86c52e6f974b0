"""Steps of an eager loop: from entering a GradientTape until the optimizer has been applied.

No single call spans such a step. The step is paused between its parts, so that it ends with the
latest part if no other follows, as in a loop that updates its variables by hand. The adapter of the
optimizer's library hooks the optimizer's part.
"""

from __future__ import annotations

from ... import kit
from . import options
from .functions import free_recorder

_TAPE = "tensorflow.python.eager.backprop:GradientTape"

HOOKS = kit.Hooks("the steps of eager loops", "steps", on_failure=kit.drop_step_in_parts)


class _Tapes(kit.Notes):
    _count = 0

    def is_due(self) -> bool:
        """True for the 1st, 2nd, 4th, 8th call and so on."""
        self._count += 1
        return self._count & (self._count - 1) == 0


def _on_enter(call: kit.Call) -> kit.Running:
    yield
    kit.use_backend("tensorflow")  # another backend may have trained before
    recorder = free_recorder()
    if recorder is not None and recorder.notes(_Tapes).is_due():
        with recorder.own_work("setup"):
            options.note_eager_step()
    step = (recorder and recorder.steps.begin("train", "GradientTape")) or kit.step_in_parts()
    if step is not None:
        step.enter_part()


def _on_exit(call: kit.Call) -> kit.Running:
    step = kit.step_in_parts()
    if step is not None:
        try:
            yield
        finally:
            step.leave_part()


def _on_gradient(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    step = kit.step_in_parts()
    if step is None:
        return
    sources = call.argument(2, "sources")
    first = sources[0] if isinstance(sources, (list, tuple)) and sources else sources
    if not step.program and hasattr(first, "assign"):  # identifies the model if no optimizer does
        step.runs(recorder.programs.number(first))
    with step.part():
        yield


HOOKS.add(_on_enter, f"{_TAPE}.__enter__")
HOOKS.add(_on_exit, f"{_TAPE}.__exit__")
HOOKS.add(_on_gradient, f"{_TAPE}.gradient")
