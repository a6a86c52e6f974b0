"""JAX's state: whether a function is being traced, and when its devices are done."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any, ContextManager

from ... import core
from . import devices, graphs
from .profiler import PROFILER

HOOKS = core.Hooks("JAX's steps", "steps")


class Jax(core.Backend):
    name = "jax"
    profiler = PROFILER
    # Set as JAX is imported.
    jax: Any = None
    tracing: Any = None

    def is_eager(self) -> bool:
        return self.tracing is None or bool(self.tracing.trace_state_clean())

    def is_asynchronous(self) -> bool:
        return True

    def synchronize(self) -> None:
        devices.synchronize()

    def device_memory(self) -> tuple[int, int] | None:
        return devices.memory()

    def graph_name(self) -> str | None:
        graph = graphs.being_traced()
        return graph.name if graph else None

    def name_scope(self, entering: str = "") -> str:
        stack = sys.modules["jax._src.source_info_util"].current_name_stack().stack
        return "/".join(one.name for one in stack if type(one).__name__ == "Scope")

    def model_notes(self) -> core.ModelNotes | None:
        graph = graphs.being_traced()
        return graph.notes if graph else None

    def graph_work(self, owner: core.Owner) -> ContextManager[object]:
        """Adds a scope for owners other than layers, which have one. Scopes change no results."""
        if not owner.row.startswith("("):
            return nullcontext()
        graph = graphs.being_traced()
        if graph is not None and owner.phase == core.owners.UPDATE:
            graph.updates = True
        return self.jax.named_scope(f"steptime.{owner.row[1:-1]}")  # type: ignore[no-any-return]


BACKEND = Jax()


def _install(jax: Any) -> None:
    BACKEND.jax, BACKEND.tracing = jax, sys.modules["jax._src.core"]
    core.add_backend(BACKEND)


HOOKS.on_import("jax", _install)
