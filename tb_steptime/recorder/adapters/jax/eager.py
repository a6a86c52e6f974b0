"""Optax's update, and steps in a loop without `jit`: each runs from the gradient to the update."""

from __future__ import annotations

from ... import kit
from .backend import GRAPHS, LAYERS
from .functions import Updates

HOOKS = kit.Hooks("the steps of loops without jit", "steps", on_failure=kit.drop_step_in_parts)

_UPDATE = kit.Owner(kit.OPTIMIZER, kit.UPDATE)


def _on_gradient(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    """Hooks `vjp`, which runs the forward pass and returns the function for the backward pass."""
    if not GRAPHS.is_eager():
        return
    if not recorder.state.is_free():
        if kit.traced_step() is not None:  # a library's loop has opened the step
            kit.note_option("eager_step")
        return
    kit.use_backend("jax")
    step = recorder.steps.begin("train", "grad")
    if step is not None:
        kit.note_option("eager_step")
        with step.part():
            yield


def _on_backward(call: kit.Call) -> kit.Running:
    step = kit.step_in_parts()
    if step is not None and GRAPHS.is_eager():
        with step.part():
            yield


def _on_update(call: kit.Call) -> kit.Running:
    if not GRAPHS.is_eager():
        with LAYERS.graph_work(_UPDATE):
            yield
        return
    recorder, step = kit.current(), kit.step_in_parts()
    if recorder is not None and step is not None and step.paused_at is not None:
        recorder.notes(Updates).are_apart = True
        kit.note_option("eager_step", update=True)
        with step.part(last=True):
            yield


HOOKS.optional(_on_gradient, "jax._src.api:vjp")
HOOKS.optional(_on_backward, "jax._src.api:VJP.__call__")
HOOKS.optional(_on_update, "optax._src.update:apply_updates")
