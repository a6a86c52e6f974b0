"""Records the Keras options that a fix may have to change."""

from __future__ import annotations

from typing import Any

from ... import kit
from .homes import KERAS_2, KERAS_3, TRAINER

HOOKS = kit.Hooks("Keras' options", "steps")


def _on_policy(call: kit.Call) -> None:
    policy: Any = call.argument(0, "policy")
    kit.note_option("dtype_policy", policy=kit.plain(getattr(policy, "name", policy)))


def _on_floatx(call: kit.Call) -> None:
    kit.note_option("floatx", dtype=kit.plain(call.argument(0, "value")))


HOOKS.optional(
    kit.noting("compile", "run_eagerly", "jit_compile"),
    f"{KERAS_2}.engine.training:Model.compile",
    f"{TRAINER}.compile",
)
HOOKS.optional(
    kit.noting("TensorBoard", "histogram_freq", "write_images", "update_freq"),
    f"{KERAS_2}.callbacks(|.callbacks|.tensorboard):TensorBoard.__init__",
)
HOOKS.optional(
    kit.noting("ModelCheckpoint", "save_freq", "save_best_only", "period"),
    f"{KERAS_2}.callbacks(|.callbacks|.model_checkpoint):ModelCheckpoint.__init__",
)
HOOKS.optional(
    kit.noting("PyDataset", "workers"),
    f"{KERAS_3}.trainers.data_adapters.py_dataset_adapter:PyDataset.__init__",
)
HOOKS.optional(
    kit.noting("optimizer", "amsgrad"), f"{KERAS_2}.(optimizers|optimizer_v2).adam:Adam.__init__"
)
HOOKS.optional(_on_policy, f"{KERAS_3}.dtype_policies.dtype_policy:set_dtype_policy")
HOOKS.optional(_on_policy, f"{KERAS_2}.mixed_precision.policy:set_(global_|)policy")
HOOKS.optional(_on_floatx, f"{KERAS_3}.backend.config:set_floatx")
HOOKS.optional(_on_floatx, f"{KERAS_2}.backend_config:set_floatx")
