"""The owner of an op (a layer, a variable or the optimizer), and the op's phase.

The adapter of a layer library sets the owner while the library's code runs. The backend reads the
owner when it runs an op or adds one to a graph.
"""

from __future__ import annotations

import threading
from contextlib import contextmanager
from typing import Any, Hashable, Iterator

from .. import session
from ..base import active
from ..base.model import Owner


class _Current(threading.local):
    owner: Owner | None = None


_current = _Current()
holders: dict[Hashable, Any] = {}
"""Each variable's layer, as an object with a `path`. Keyed by `Layers.variable_key`."""


def current_owner() -> Owner | None:
    return _current.owner


def forget_owner() -> None:
    _current.owner = None


def owners_matter() -> bool:
    """Whether a graph is being built, or eager ops are being traced."""
    backend = active.backend
    return not backend.graphs.is_eager() or bool(session.recorders and backend.profiler.is_in_use())


@contextmanager
def owning(owner: Owner) -> Iterator[None]:
    """Sets the owner of the ops in the block. Call it only if `owners_matter()` is true."""
    layers, outer = active.backend.layers, _current.owner
    span = (layers.eager_work if active.backend.graphs.is_eager() else layers.graph_work)(owner)
    _current.owner = owner
    try:
        with span:
            yield
    finally:
        _current.owner = outer
