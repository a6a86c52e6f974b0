"""PyTorch: the traces of its profiler, Kineto."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ....dialects.dialect import Clues, Dialect, Links
from ....model.ops import Phase
from ....model.trace import Lane, Op, Trace
from .names import NODE, OP_ARGUMENTS, SHARDING, STEP_MARKERS, is_layer_call, kineto_op

if TYPE_CHECKING:
    from ....model.intervals import Ints

_TRAINS = re.compile(rf"^{NODE}|^Optimizer\.step|Backward\d*$")
_INFERS = re.compile(r"aten::(linear|conv|matmul|(add|b)?mm)")


class _Kineto(Dialect):
    name = "torch"
    op_arguments = OP_ARGUMENTS
    step_markers = STEP_MARKERS
    marks_by_arguments = False

    def recognises(self, clues: Clues) -> bool:
        return "schemaVersion" in clues.header or any(n.startswith("aten::") for n in clues.names)

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        return kineto_op(name, category, args)

    def links(self) -> Links:
        from .links import TorchLinks

        return TorchLinks()

    def roles(self, trace: Trace) -> Ints:
        from ....dialects import roles
        from ....model.roles import Role, where_op

        role = roles.by_op_and_lane(trace)
        roles.drop_derived_lanes(trace, role)
        role[role == Role.REPEAT] = Role.OTHER  # a GPU's other lanes show waits, not duplicates
        role[where_op(trace, is_layer_call)] = Role.PYTHON
        roles.keep_outermost(trace, role)
        # PyTorch runs a model on one kind of device, and kernels are not named after their ops.
        roles.find_launches(trace, role, also=lambda op: True)
        if (role == Role.KERNEL).any():
            shards = where_op(trace, lambda op: op.type.startswith(SHARDING))
            role[shards & (role == Role.OP)] = Role.LAUNCH
        return role

    def kind_by_names(self, names: Collection[str]) -> str:
        return self.kind_of(kineto_op(name, "cpu_op", {}) for name in names)

    def kind_of(self, ops: Iterable[Op]) -> str:
        categories = set()
        for op in ops:
            if op.phase is Phase.BACKWARD or _TRAINS.search(op.name):
                return "train"
            if op.type:
                categories.add("model" if _INFERS.match(op.type) else op.category)
        if "model" in categories:
            return "predict"
        return "input" if "input" in categories and "compute" not in categories else "other"


KINETO = _Kineto()
