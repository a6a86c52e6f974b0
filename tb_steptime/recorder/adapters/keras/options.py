"""Records the Keras options that a fix may have to change."""

from __future__ import annotations

from typing import Any, Callable

from ... import kit
from .homes import KERAS_3, keras_2

HOOKS = kit.Hooks("Keras' options", "steps")


def _attributes(name: str, *wanted: str) -> Callable[[kit.Call], kit.Running]:
    """Makes a hook that records the `wanted` attributes of the object after the method returns."""

    def hook(call: kit.Call) -> kit.Running:
        yield
        held = vars(call.args[0])
        values = {key: kit.plain(held.get(key, held.get(f"_{key}"))) for key in wanted}
        kit.note_option(name, None, of=type(call.args[0]).__name__, **values)

    return hook


def _on_policy(call: kit.Call) -> None:
    policy: Any = call.argument(0, "policy")
    kit.note_option("dtype_policy", policy=kit.plain(getattr(policy, "name", policy)))


def _on_floatx(call: kit.Call) -> None:
    kit.note_option("floatx", dtype=kit.plain(call.argument(0, "value")))


def _callback(module: str, name: str) -> list[str]:
    modules = [*keras_2("callbacks", f"callbacks.{module}"), "keras.callbacks.callbacks"]
    return [f"{each}:{name}.__init__" for each in modules]


_TARGETS: list[tuple[Any, list[str]]] = [
    (
        _attributes("compile", "run_eagerly", "jit_compile"),
        [
            *keras_2("engine.training:Model.compile"),
            *(f"{KERAS_3}.trainers.trainer:{name}.compile" for name in ("Trainer", "BaseTrainer")),
        ],
    ),
    (
        _attributes("TensorBoard", "histogram_freq", "write_images", "update_freq"),
        _callback("tensorboard", "TensorBoard"),
    ),
    (
        _attributes("ModelCheckpoint", "save_freq", "save_best_only", "period"),
        _callback("model_checkpoint", "ModelCheckpoint"),
    ),
    (
        _attributes("PyDataset", "workers"),
        [f"{KERAS_3}.trainers.data_adapters.py_dataset_adapter:PyDataset.__init__"],
    ),
    (
        _attributes("optimizer", "amsgrad"),
        [
            f"{KERAS_3}.optimizers.adam:Adam.__init__",
            *keras_2("optimizers.adam:Adam.__init__", "optimizer_v2.adam:Adam.__init__"),
        ],
    ),
    (
        _on_policy,
        [
            f"{KERAS_3}.dtype_policies.dtype_policy:set_dtype_policy",
            *keras_2(*(f"mixed_precision.policy:set_{each}policy" for each in ("global_", ""))),
        ],
    ),
    (_on_floatx, [f"{KERAS_3}.backend.config:set_floatx", *keras_2("backend_config:set_floatx")]),
]
for _hook, _targets in _TARGETS:
    HOOKS.add(_hook, *_targets, needed=False)
