"""All of Keras' ways to save and load."""

from __future__ import annotations

from ... import kit
from .homes import KERAS_2, KERAS_3

HOOKS = kit.Hooks("Keras' saves", "saves")


def _hook(kind: str, api: str, keyword: str = "filepath") -> kit.SaveHook:
    return kit.SaveHook(kind, api, 0 if api == "load_model" else 1, keyword, "weights")


_MODEL = f"{KERAS_2}.(engine.training:Model|engine.network:Network|models.model:Model)"
HOOKS.optional(_hook("save", "model.save"), f"{_MODEL}.save")
HOOKS.optional(_hook("save", "model.export"), f"{_MODEL}.export")
# The inner functions are for callers that imported an outer one before it was hooked.
for _kind, _to in (("save", "to"), ("load", "from")):
    _weights = f"{_MODEL}.{_kind}_weights", f"{KERAS_3}.saving.saving_api:{_kind}_weights"
    HOOKS.add(_hook(_kind, f"model.{_kind}_weights"), *_weights)
    HOOKS.optional(
        _hook(_kind, f"{_kind}_model"),
        f"{KERAS_2}.saving.(saving_api|saving_lib|save|legacy.save):{_kind}_model",
        f"keras.engine.saving:{_kind}_model",
        f"{KERAS_3}.legacy.saving.legacy_h5_format:{_kind}_model_{_to}_hdf5",
    )
HOOKS.optional(_hook("save", "save_model", "f"), "keras.engine.saving:_serialize_model")
HOOKS.optional(_hook("load", "load_model", "f"), "keras.engine.saving:_deserialize_model")
