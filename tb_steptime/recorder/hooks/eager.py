"""Steps of an eager loop: from entering a GradientTape until the optimizer has been applied.

No one call holds such a step. It is paused between its parts, so that it ends with the last part
if the next never comes, as in a loop that updates its variables by hand.
"""

from __future__ import annotations

import time
from typing import Any, Iterator

from .. import runtime
from ..core import Part, Recorder, Step
from ..patching import Call, Installer, observe


class _Loop(Part):
    step: Step | None = None
    depth = 0  # of tapes, and of calls that compute or apply gradients


def _loop_in_step() -> tuple[Recorder, _Loop, Step] | None:
    recorder = runtime.recorder
    if recorder is None:
        return None
    loop = recorder.part(_Loop)
    if loop.step is None or loop.step is not recorder.open_step():
        return None
    return recorder, loop, loop.step


def _deepen(loop: _Loop, step: Step, by: int) -> None:
    loop.depth += by
    step.paused_at = None if loop.depth > 0 else time.time_ns()


def _on_tape_enter(call: Call) -> Iterator[None]:
    yield
    recorder = runtime.recorder
    if recorder is None or call.error is not None:
        return
    if recorder.is_free() and runtime.executing_eagerly():
        step = recorder.begin("train", "GradientTape")
        if step is not None:
            loop = recorder.part(_Loop)
            loop.step, loop.depth = step, 0
    found = _loop_in_step()
    if found:
        _deepen(found[1], found[2], 1)


def _on_tape_exit(call: Call) -> Iterator[None]:
    found = _loop_in_step()
    if found:
        yield
        _deepen(found[1], found[2], -1)


def _on_gradient(call: Call) -> Iterator[None]:
    found = _loop_in_step()
    if found:
        _deepen(found[1], found[2], 1)
        yield
        _deepen(found[1], found[2], -1)


def _on_apply(call: Call) -> Iterator[None]:
    found = _loop_in_step()
    if found:
        recorder, loop, step = found
        yield from _on_gradient(call)
        if loop.depth <= 0:
            recorder.finish(step, call.error)


def _install_tape(module: Any) -> None:
    observe(module, "GradientTape.__enter__", _on_tape_enter)
    observe(module, "GradientTape.__exit__", _on_tape_exit)
    observe(module, "GradientTape.gradient", _on_gradient)


def _optimizer(method: str) -> Installer:
    return lambda module: observe(module, method, _on_apply)


INSTALLERS: list[tuple[str, Installer]] = [
    ("tensorflow.python.eager.backprop", _install_tape),
    ("keras.src.optimizers.base_optimizer", _optimizer("BaseOptimizer.apply")),
    ("tf_keras.src.optimizers.optimizer", _optimizer("Optimizer.apply_gradients")),
    ("tf_keras.src.optimizers.legacy.optimizer_v2", _optimizer("OptimizerV2.apply_gradients")),
]
