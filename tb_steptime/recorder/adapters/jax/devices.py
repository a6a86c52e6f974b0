"""JAX's devices. Its public functions would start a backend, and that reserves a GPU's memory."""

from __future__ import annotations

import sys
from typing import Any

from ... import kit

HOOKS = kit.Hooks("waits for the device", "steps")


def clients() -> list[Any]:
    """The backends that the script has started."""
    return list(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {}).copy().values())


def has_accelerator() -> bool:
    return any(client.platform != "cpu" for client in clients())


class _Device(kit.Device):
    def is_asynchronous(self) -> bool:
        return True

    def synchronize(self) -> None:
        """JAX has no call that waits for all work, so this waits for every live array."""
        for client in clients():
            for array in client.live_arrays():
                with kit.guarded():  # donated, or failed: the user's code will get the error
                    if not array.is_ready():
                        array.block_until_ready()

    def memory(self) -> tuple[int, int] | None:
        """The current and peak bytes of the fullest device, if any holds an array."""
        found = [(0, 0)]
        for client in clients():
            for device in client.local_devices():
                with kit.guarded():  # a CPU reports none
                    stats = device.memory_stats()
                    found.append((int(stats["peak_bytes_in_use"]), int(stats["bytes_in_use"])))
        peak, current = max(found)
        return (current, peak) if peak else None

    def before_training(self) -> None:
        for client in (one for one in clients() if one.platform != "cpu"):
            with kit.guarded():
                kit.note_option("gpu", None, model=str(client.local_devices()[0].device_kind))


DEVICE = _Device()

# `float`, `item`, `print` and `device_get` all go through `_value`. NumPy's direct reads of a CPU
# buffer cannot be hooked.
HOOKS.add(kit.on_wait, "jax._src.array:ArrayImpl._value", only_if=kit.is_ahead)
HOOKS.add(kit.on_wait, "jax._src.array:ArrayImpl.block_until_ready", only_if=kit.is_ahead)
HOOKS.add(kit.on_wait, "jax._src.api:block_until_ready", only_if=kit.is_ahead)
