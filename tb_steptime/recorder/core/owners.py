"""The owner of an op (a layer, a variable or the optimizer), and the op's phase.

The adapter of a layer library sets the owner while the library's code runs. The backend reads the
owner when it runs an op or adds one to a graph.
"""

from __future__ import annotations

import threading
from contextlib import contextmanager
from typing import Hashable, Iterator, NamedTuple

from . import active

FORWARD, BACKWARD, UPDATE = "forward", "backward", "optimizer"
OPTIMIZER, LOSS, METRICS = "(optimizer)", "(loss)", "(metrics)"


class Owner(NamedTuple):
    row: str
    """A layer's path, a variable's name, a line, or a name in brackets. Empty if not known."""
    phase: str = FORWARD
    scope: str = ""
    """The layer's name scope. An op whose name contains it needs no note of its owner."""
    is_counted: bool = False
    """Whether the owner is noted as one product, instead of op by op."""


class Holder:
    """An object that holds variables: a layer."""

    @property
    def path(self) -> str:
        raise NotImplementedError


class _Current(threading.local):
    owner: Owner | None = None


_current = _Current()
holders: dict[Hashable, Holder] = {}
"""Each variable's holder, keyed by `Backend.variable_key`."""


def current_owner() -> Owner | None:
    return _current.owner


def forget_owner() -> None:
    _current.owner = None


def owners_matter() -> bool:
    """Whether a graph is being built, or eager ops are being traced."""
    backend = active.backend
    return not backend.is_eager() or (bool(active.recorders) and backend.profiler.is_in_use())


@contextmanager
def owning(owner: Owner) -> Iterator[None]:
    """Sets the owner of the ops in the block. Call it only if `owners_matter()` is true."""
    backend, outer = active.backend, _current.owner
    span = backend.eager_work(owner) if backend.is_eager() else backend.graph_work(owner)
    _current.owner = owner
    try:
        with span:
            yield
    finally:
        _current.owner = outer
