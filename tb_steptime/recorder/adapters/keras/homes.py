"""Where each Keras version keeps its modules, and which backend it runs on."""

from __future__ import annotations

import sys

from ... import kit

KERAS_3 = "keras.src"
KERAS_2 = "(tensorflow.python.keras|keras|keras.src|tf_keras.src)"
"""In turn: until TensorFlow 2.5; Keras 2.2, 2.3 and 2.6 to 2.12; 2.13 to 2.15; `tf_keras`."""
TRAINER = f"{KERAS_3}.trainers.trainer:(Base|)Trainer"


def use_backend_of(layer: object) -> str:
    """Selects the backend that runs this layer or model, and returns the backend's name."""
    config = sys.modules.get(f"{KERAS_3}.backend.config")
    name = str(config.backend()) if config and hasattr(layer, "symbolic_call") else "tensorflow"
    kit.use_backend(name)
    return name
