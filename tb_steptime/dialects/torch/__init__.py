"""PyTorch: the traces of its profiler, Kineto."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ...model.ops import Category, Phase
from ...model.trace import Lane, Op, Trace
from ..dialect import Clues, Dialect, Links

if TYPE_CHECKING:
    from ...model.intervals import Ints

_OPS = ("cpu_op", "Operator")
_KERNELS = ("kernel", "Kernel")
_COPIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
_COMMUNICATION = re.compile(r"nccl:|gloo:|c10d::|record_param_comms|Horovod")


def _op(name: str, op_type: str, category: Category = "compute", shapes: str = "") -> Op:
    """Its phase and layer depend on the spans around it, so `TorchLinks` sets them."""
    category = "communication" if _COMMUNICATION.match(op_type) else category
    return Op(name, op_type, shapes=shapes, category=category, phase=Phase.FORWARD)


class _Kineto(Dialect):
    name = "torch"
    step_markers = ("ProfilerStep#",)

    def recognises(self, clues: Clues) -> bool:
        return "schemaVersion" in clues.header or any(n.startswith("aten::") for n in clues.names)

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        if name.startswith("nn.Module: "):
            return Op(name, layer=name.removeprefix("nn.Module: "))
        if name.startswith("enumerate(DataLoader)"):
            return _op(name, "DataLoader", "input")
        if category in _COPIES:
            return _op(name, "Memcpy", "copy")
        if category in _KERNELS:
            return _op(name, "nccl:kernel" if name.startswith("nccl") else "unknown")
        if category not in _OPS or name.startswith((*self.step_markers, "Optimizer.")):
            return Op(name)
        shapes = args.get("Input Dims") or args.get("Input dims") or ""
        return _op(name, name.rpartition(": ")[2], shapes=str(shapes))

    def links(self) -> Links:
        from .links import TorchLinks

        return TorchLinks()

    def roles(self, trace: Trace) -> Ints:
        from .. import roles

        role = roles.by_op_and_lane(trace)
        roles.drop_derived_lanes(trace, role)
        roles.keep_outermost(trace, role)
        # PyTorch runs a model on one kind of device, and names kernels apart from their ops.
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
