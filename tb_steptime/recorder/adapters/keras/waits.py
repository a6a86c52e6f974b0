"""Keras 3 reads its logs through NumPy, whose reads of a tensor's buffer Python cannot see."""

from __future__ import annotations

from ... import kit
from .homes import KERAS_3

HOOKS = kit.Hooks("Keras' waits for the device", "steps")

HOOKS.add(
    kit.on_wait,
    *(
        f"{KERAS_3}.backend.{backend}.{module}:convert_to_numpy"
        for backend in ("tensorflow", "jax")
        for module in ("core", "ops.core")
    ),
    only_if=kit.is_ahead,
    needed=False,
)
