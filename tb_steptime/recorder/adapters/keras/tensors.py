"""The shapes and sizes of a layer's outputs and variables, in any Keras."""

from __future__ import annotations

import functools
import operator
from typing import Any

from ... import kit

_MOST_TENSORS = 1000
_OWN_VARIABLES = (
    "_trainable_variables",
    "_non_trainable_variables",
    "_trainable_weights",
    "_non_trainable_weights",
)


def leaves(value: Any) -> list[Any]:
    """The tensors in a structure."""
    if isinstance(value, (list, tuple)) and len(value) > _MOST_TENSORS:  # data, not a structure
        return []
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value] if hasattr(value, "shape") and hasattr(value, "dtype") else []


def shape(tensor: Any) -> list[int | None] | None:
    with kit.guarded(TypeError, ValueError):  # not even its rank is known
        sizes = (getattr(size, "value", size) for size in tensor.shape)
        return [None if size is None else int(size) for size in sizes]
    return None


def product(sizes: list[int | None] | None) -> int:
    return functools.reduce(operator.mul, (size or 0 for size in sizes or ()), 1)


def size(variable: Any) -> int:
    return product(shape(variable))


def name(variable: Any) -> str:
    return str(getattr(variable, "path", None) or variable.name).split(":")[0]


def describe(outputs: Any) -> kit.Record:
    """The output's shape and dtype; those of the first output, if there are several."""
    for tensor in leaves(outputs)[:1]:
        return {"output_shape": shape(tensor), "dtype": str(getattr(tensor.dtype, "name", ""))}
    return {}


def own_variables(layer: Any) -> list[Any]:
    return [v for held in _OWN_VARIABLES for v in vars(layer).get(held, ()) if hasattr(v, "shape")]


def own_shapes(layer: Any) -> dict[str, list[int | None]]:
    return {name(variable): shape(variable) or [] for variable in own_variables(layer)}
