"""Hooks where Python waits for a result. NumPy's direct reads of a CPU buffer cannot be hooked."""

from __future__ import annotations

from ... import kit

HOOKS = kit.Hooks("waits for the device", "steps")

# `float`, `item`, `print` and `device_get` all go through `_value`.
HOOKS.add(kit.on_wait, "jax._src.array:ArrayImpl._value", only_if=kit.is_ahead)
HOOKS.add(kit.on_wait, "jax._src.array:ArrayImpl.block_until_ready", only_if=kit.is_ahead)
HOOKS.add(kit.on_wait, "jax._src.api:block_until_ready", only_if=kit.is_ahead)
