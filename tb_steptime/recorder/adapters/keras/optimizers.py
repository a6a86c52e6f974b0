"""Records an optimizer's name scope, and ends an eager step at the optimizer's update."""

from __future__ import annotations

from contextlib import nullcontext

from ... import kit
from . import holdings, layers
from .homes import KERAS_2, KERAS_3

HOOKS = kit.Hooks("Keras' optimizers", "layers")

_NEWEST = f"{KERAS_3}.optimizers.base_optimizer:BaseOptimizer"
_NEWER = f"{KERAS_2}.optimizers(|.optimizer_experimental).optimizer:Optimizer"
_LEGACY = f"{KERAS_2}.(|optimizers.)(optimizer_v2|legacy).optimizer_v2:OptimizerV2"
_SHARED = kit.Owner(kit.OPTIMIZER, kit.UPDATE)


def _on_apply(call: kit.Call) -> kit.Running:
    step, recorder = kit.step_in_parts(), kit.current()
    holdings.optimizers.add(call.args[0])
    if step is not None and recorder is not None:
        step.runs(recorder.programs.number(call.args[0]))
    with step.part(last=True) if step else nullcontext():
        is_owned = kit.owners_matter()
        with kit.owning(_SHARED) if is_owned else nullcontext():
            yield


def _on_scope(call: kit.Call) -> None:
    """Hooks a method that runs inside the optimizer's scope."""
    backend = kit.backend()
    if not backend.graphs.is_eager():
        layers.note_optimizer(backend.graphs.name_scope())


# The optimizers of Keras 2.2 and 2.3 have none of these.
HOOKS.optional(_on_apply, f"{_NEWEST}.apply")
HOOKS.optional(_on_apply, f"{_NEWER}.apply_gradients", f"{_LEGACY}.apply_gradients")
HOOKS.optional(_on_scope, f"{_NEWEST}._backend_apply_gradients")
HOOKS.optional(_on_scope, f"{_NEWER}._internal_apply_gradients", f"{_LEGACY}._prepare")
