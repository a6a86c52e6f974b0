"""Inferring the kind of a step from its TensorFlow ops."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ....model.ops import Phase
from ....model.trace import Op
from .ops import ALIASING

_INIT = frozenset({"Assign", "AssignVariableOp", "InitializeTableV2", "MakeIterator"})
_CHECKS = frozenset({"IsVariableInitialized", "VarIsInitializedOp"})
_MODEL = re.compile(r"MatMul|Conv|Cholesky|Einsum|RNN|LSTM")
_LOSS = re.compile(r"(?i)loss|cost|cross_?entropy|likelihood_\d|metrics|accuracy")
_NO_WORK = ALIASING | {"NoOp", "_Retval"}


def kind_of(ops: Iterable[Op]) -> str:
    """Returns a step's kind. Stops reading `ops` at the first sign of training."""
    names, types, categories = set(), set(), set()
    computes = False
    for op in ops:
        if op.type and not op.stage:
            phase = op.phase
            if phase is Phase.BACKWARD or (phase is Phase.OPTIMIZER and "Apply" in op.type):
                return "train"
            names.add(op.name)
            types.add(op.type)
            categories.add(op.category)
            computes = computes or (op.category == "compute" and op.type not in _NO_WORK)
    if "save" in categories:
        return "load" if any(name.startswith("Restore") for name in types) else "save"
    if any(map(_MODEL.search, types)):
        return "eval" if any(map(_LOSS.search, names)) else "predict"
    if types & (_INIT | _CHECKS):
        return "init"
    if "input" in categories and not computes:
        return "input"
    return "summary" if "summary" in categories else "other"
