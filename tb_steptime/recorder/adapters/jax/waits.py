"""Hooks where Python waits for a result. NumPy's direct reads of a CPU buffer cannot be hooked."""

from __future__ import annotations

from ... import kit

HOOKS = kit.Hooks("waits for the device", "steps")

_ARRAY = "jax._src.array:ArrayImpl"

# `float`, `item`, `print` and `device_get` all go through `_value`.
for _target in (
    f"{_ARRAY}._value",
    f"{_ARRAY}.block_until_ready",
    "jax._src.api:block_until_ready",
):
    HOOKS.add(kit.on_wait, _target, only_if=kit.is_ahead)
