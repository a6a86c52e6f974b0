"""Where each Keras version keeps its modules, and which backend it runs on."""

from __future__ import annotations

import sys

from ... import kit

KERAS_3 = "keras.src"
_KERAS_2 = (
    "tensorflow.python.keras",  # until TensorFlow 2.5
    "keras",  # 2.2, 2.3, and 2.6 to 2.12
    "keras.src",  # 2.13 to 2.15
    "tf_keras.src",
)


def keras_2(*targets: str) -> list[str]:
    """Prefixes targets such as "engine.training:Model.fit" with each of Keras 2's package names."""
    return [f"{home}.{target}" for home in _KERAS_2 for target in targets]


def use_backend_of(layer: object) -> str:
    """Selects the backend that runs this layer or model, and returns the backend's name."""
    config = sys.modules.get(f"{KERAS_3}.backend.config")
    name = str(config.backend()) if config and hasattr(layer, "symbolic_call") else "tensorflow"
    kit.use_backend(name)
    return name
