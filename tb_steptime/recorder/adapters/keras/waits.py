"""Keras 3 reads its logs through NumPy, whose reads of a tensor's buffer Python cannot see."""

from __future__ import annotations

from ... import kit
from .homes import KERAS_3

HOOKS = kit.Hooks("Keras' waits for the device", "steps")

_CORES = f"{KERAS_3}.backend.(tensorflow|jax).(ops.|)core"
HOOKS.optional(kit.on_wait, f"{_CORES}:convert_to_numpy", only_if=kit.is_ahead)
