"""For a trial: Keras' losses and results, and the steps that no backend's hooks see."""

from __future__ import annotations

from ... import kit
from .homes import KERAS_2, KERAS_3

HOOKS = kit.Hooks("a trial's losses and results", "steps")


def _on_batch_end(call: kit.Call) -> None:
    """The step is over, so this loss counts as the next one's, in every trial alike."""
    batch, logs = call.argument(1, "batch"), call.argument(2, "logs")
    if isinstance(logs, dict) and isinstance(batch, int):
        kit.witness.current.loss(logs.get("loss"), mean_of=batch + 1)


def _on_result(call: kit.Call) -> kit.Running:
    yield
    kit.witness.current.result(call.result)


def _on_torch_step(call: kit.Call) -> None:
    model = call.args[0]
    kit.witness.current.batch("fed", call.argument(1, "data"))
    kit.witness.current.model(id(model), lambda: [each.value for each in model.trainable_weights])


def _on_jax_step(call: kit.Call) -> None:
    if kit.backend().graphs.is_eager():
        kit.witness.current.weights_before(lambda: call.argument(1, "state")[0])
        kit.witness.current.batch("fed", call.argument(2, "data"))


_METHODS = "(evaluate|predict|test_on_batch|predict_on_batch)"
HOOKS.optional(
    _on_batch_end,
    f"{KERAS_2}.callbacks(|.callbacks|.callback_list):CallbackList.on_train_batch_end",
)
HOOKS.optional(
    _on_result,
    f"{KERAS_2}.engine.training(_v1|):Model.{_METHODS}",
    f"{KERAS_3}.backend.(tensorflow|torch|jax).trainer:(TensorFlow|Torch|JAX|)Trainer.{_METHODS}",
)
HOOKS.optional(_on_torch_step, f"{KERAS_3}.backend.torch.trainer:(Torch|)Trainer.train_step")
HOOKS.optional(_on_jax_step, f"{KERAS_3}.backend.jax.trainer:(JAX|)Trainer.train_step")
