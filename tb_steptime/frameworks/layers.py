"""Which row of the layer table an op belongs to."""

from __future__ import annotations

from collections.abc import Iterable

from ..dialects.known import NOTHING, Known
from ..model.ops import Phase
from ..model.rows import NO_LAYER, OPTIMIZER, ROW_OF_CATEGORY
from ..model.trace import Op
from .jax import dialect as jax
from .tensorflow.dialect.names import own_names
from .tensorflow.dialect.owners import Owners


class LayerMap:
    """Attributes the ops of one model."""

    def __init__(self, ops: Iterable[Op], known: Known = NOTHING) -> None:
        scoped = [op for op in ops if op.scoped and not op.stage]
        self.graph = Owners([op for op in scoped if not jax.is_name(op.name)], known)
        self._paths, self._lines = known.scopes, known.lines
        self._has_scopes = any(jax.has_layer(op.name) for op in scoped)

    def where(self, op: Op) -> str:
        """The user's line that made the op, or its forward op. Empty if that is not known."""
        names = own_names(op.name) if self._lines and op.scoped else ()
        return next((self._lines[name] for name in names if name in self._lines), op.where)

    def attribute(self, op: Op) -> tuple[str, Phase]:
        """The op's row, a layer or a name in brackets, and its phase."""
        if not op.type:
            return (op.layer, op.phase) if op.layer and op.phase else (NO_LAYER, Phase.NONE)
        if row := ROW_OF_CATEGORY.get(op.category):
            return row, Phase.NONE
        if jax.is_name(op.name):
            row, phase = (
                (op.layer, op.phase) if op.layer else jax.owner_of(op.name, self._has_scopes)
            )
            return self._paths.get(row, row), phase
        if op.layer:
            return op.layer, op.phase
        if op.scoped:
            return self.graph.owner_of(op)
        return OPTIMIZER if op.phase is Phase.OPTIMIZER else NO_LAYER, op.phase
