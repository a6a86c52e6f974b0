"""Which row of the layer table an op belongs to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..model.ops import Phase
from ..model.rows import NO_LAYER, OPTIMIZER, ROW_OF_CATEGORY
from ..model.trace import Op
from .tensorflow.layers import Scopes


class LayerMap:
    """Attributes the ops of one model. `known` maps name scopes to real layers."""

    def __init__(self, ops: Iterable[Op], known: Mapping[str, str] | None = None) -> None:
        self._scopes = Scopes([op for op in ops if op.scoped and not op.stage], known or {})

    def attribute(self, op: Op) -> tuple[str, Phase]:
        """The op's row, a layer or a name in brackets, and its phase."""
        if not op.type:
            return NO_LAYER, Phase.NONE
        if row := ROW_OF_CATEGORY.get(op.category):
            return row, Phase.NONE
        if op.layer:
            return op.layer, op.phase
        if op.scoped:
            return self._scopes.row_of(op), op.phase
        return OPTIMIZER if op.phase is Phase.OPTIMIZER else NO_LAYER, op.phase
