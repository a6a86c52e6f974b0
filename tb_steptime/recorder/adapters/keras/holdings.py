"""The bytes of each layer's weights, and of the optimizers' state for them."""

from __future__ import annotations

import re
import weakref
from collections import Counter
from typing import Any

from ... import kit
from . import layers, tensors

optimizers: weakref.WeakSet[Any] = weakref.WeakSet()


def _bytes(variable: Any) -> int:
    bits = re.search(r"\d+", str(getattr(variable.dtype, "name", variable.dtype)))
    return tensors.size(variable) * int(bits[0] if bits else 8) // 8


def count() -> list[kit.Holding]:
    """An optimizer's variables are divided among the trained weights of the same shape."""
    if kit.backend().name == "jax":  # XLA's plan has them
        return []
    key_of, held, trained = kit.backend().layers.variable_key, Counter(), {}  # type: ignore[var-annotated]
    owners = {
        key_of(one): (one, path)
        for layer, path in layers.alive()
        for one in tensors.own_variables(layer)
    }
    for variable, path in owners.values():
        held["parameters", path] += _bytes(variable)
        if getattr(variable, "trainable", True):
            trained.setdefault(str(tensors.shape(variable)), []).append(path)
    for optimizer in list(optimizers):
        state = getattr(optimizer, "variables", ())
        for variable in state() if callable(state) and not isinstance(state, list) else state:
            paths = trained.get(str(tensors.shape(variable)), [""])
            for path in paths:
                held["optimizer", path] += _bytes(variable) // len(paths)
    return [(kind, path, size) for (kind, path), size in held.items()]


kit.censuses.append(count)
