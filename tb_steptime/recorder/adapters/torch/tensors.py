"""Finding the tensors in a call's arguments or result, and the part of one that is held here."""

from __future__ import annotations

import sys
from typing import Any, Iterator

from ... import kit

_MOST_TENSORS = 32


def inside(value: Any, depth: int = 2, most: int = _MOST_TENSORS) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth and isinstance(value, (tuple, list, dict)) and len(value) <= most:
        for item in value.values() if isinstance(value, dict) else value:
            yield from inside(item, depth - 1, most)


def local(tensor: Any) -> Any:
    """This rank's shard of a `DTensor`, or else the tensor itself."""
    return getattr(tensor, "_local_tensor", tensor)


def storage_of(value: Any) -> Any:
    """None for what has no memory of its own: a number, a sparse tensor or a wrapper."""
    with kit.guarded():
        storage = local(value).untyped_storage()
        return storage if storage.device.type != "meta" and storage.data_ptr() else None
    return None


def address(value: Any) -> int:
    storage = storage_of(value)
    return 0 if storage is None else int(storage.data_ptr())


def described(result: Any) -> kit.Record:
    """The shape and type of the first tensor. A size that may vary is None."""
    for tensor in list(inside(result))[:1]:
        with kit.guarded():  # a nested tensor has no shape
            shape = [size if type(size) is int else None for size in tensor.shape]
            return {"output_shape": shape, "dtype": str(tensor.dtype).rpartition(".")[2]}
    return {}
