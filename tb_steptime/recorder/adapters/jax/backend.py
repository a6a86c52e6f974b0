"""JAX's state: the function that is being traced, and the owners of its ops."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any, ContextManager

from ... import kit
from . import devices, graphs
from .profiler import PROFILER

HOOKS = kit.Hooks("JAX's steps", "steps")


class _Graphs(kit.Graphs):
    # Set as JAX is imported.
    jax: Any = None
    tracing: Any = None

    def is_eager(self) -> bool:
        return self.tracing is None or bool(self.tracing.trace_state_clean())

    def name(self) -> str | None:
        graph = graphs.being_traced()
        return graph.name if graph else None

    def name_scope(self, entering: str = "") -> str:
        stack = sys.modules["jax._src.source_info_util"].current_name_stack().stack
        return "/".join(one.name for one in stack if type(one).__name__ == "Scope")


class _Layers(kit.Layers):
    def notes(self) -> kit.ModelNotes | None:
        graph = graphs.being_traced()
        return graph.notes if graph else None

    def graph_work(self, owner: kit.Owner) -> ContextManager[object]:
        """Adds a scope for owners other than layers, which have one. Scopes change no results."""
        if not owner.row.startswith("("):
            return nullcontext()
        graph = graphs.being_traced()
        if graph is not None and owner.phase == kit.UPDATE:
            graph.updates = True
        return GRAPHS.jax.named_scope(f"steptime.{owner.row[1:-1]}")  # type: ignore[no-any-return]


GRAPHS, LAYERS = _Graphs(), _Layers()


def _install(jax: Any) -> None:
    GRAPHS.jax, GRAPHS.tracing = jax, sys.modules["jax._src.core"]
    kit.add_backend(kit.Backend("jax", PROFILER, devices.DEVICE, GRAPHS, LAYERS))


HOOKS.on_import("jax", _install)
