"""PyTorch: the traces of its profiler, Kineto."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ....dialects.dialect import Clues, Dialect, Links
from ....model.ops import Phase
from ....model.trace import Lane, Op, Trace
from .names import OP_ARGUMENTS, STEP_MARKERS, is_layer_call, kineto_op

if TYPE_CHECKING:
    from ....model.intervals import Ints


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
        return role

    def kind_of(self, ops: Iterable[Op]) -> str:
        categories = set()
        for op in ops:
            if op.phase is Phase.BACKWARD:
                return "train"
            if op.type:
                categories.add(op.category)
        return "input" if "input" in categories and "compute" not in categories else "other"


KINETO = _Kineto()
