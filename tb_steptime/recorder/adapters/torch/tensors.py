"""Finding the tensors in a call's arguments or result, and the part of one that is held here."""

from __future__ import annotations

import sys
from typing import Any, Iterator

_MOST_TENSORS = 32


def inside(value: Any, depth: int = 2) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth and isinstance(value, (tuple, list, dict)) and len(value) <= _MOST_TENSORS:
        for item in value.values() if isinstance(value, dict) else value:
            yield from inside(item, depth - 1)


def local(tensor: Any) -> Any:
    """This rank's shard of a `DTensor`, or else the tensor itself."""
    return getattr(tensor, "_local_tensor", tensor)
