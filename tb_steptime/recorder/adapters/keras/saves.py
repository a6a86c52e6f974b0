"""All of Keras' ways to save and load."""

from __future__ import annotations

from ... import kit
from .homes import KERAS_3, keras_2

HOOKS = kit.Hooks("Keras' saves", "saves")


def _add(kind: str, api: str, targets: list[str], keyword: str = "filepath") -> None:
    hook = kit.SaveHook(kind, api, 0 if api == "load_model" else 1, keyword, "weights")
    HOOKS.add(hook, *targets, needed=api.endswith("_weights"))


def _method(name: str) -> list[str]:
    old = keras_2(f"engine.training:Model.{name}", f"engine.network:Network.{name}")
    return [*old, f"{KERAS_3}.models.model:Model.{name}"]


_add("save", "model.save", _method("save"))
_add("save", "model.export", _method("export"))

# The inner functions are for callers that imported an outer one before it was hooked.
for _kind, _to in (("save", "to"), ("load", "from")):
    _weights = [*_method(f"{_kind}_weights"), f"{KERAS_3}.saving.saving_api:{_kind}_weights"]
    _add(_kind, f"model.{_kind}_weights", _weights)
    _modules = ("saving_api", "saving_lib", "save", "legacy.save")
    _models = keras_2(*(f"saving.{module}:{_kind}_model" for module in _modules))
    _models += [
        f"keras.engine.saving:{_kind}_model",
        f"{KERAS_3}.legacy.saving.legacy_h5_format:{_kind}_model_{_to}_hdf5",
    ]
    _add(_kind, f"{_kind}_model", _models)

_add("save", "save_model", ["keras.engine.saving:_serialize_model"], "f")
_add("load", "load_model", ["keras.engine.saving:_deserialize_model"], "f")
