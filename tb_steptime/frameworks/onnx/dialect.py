"""ONNX Runtime's profiles. Each `model_run` is a step, and each node's kernel time an op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ...dialects.dialect import Clues, Dialect
from ...model.ops import Phase
from ...model.trace import Lane, Op, Trace

if TYPE_CHECKING:
    from ...model.intervals import Ints

_RUN, _NODE = "model_run", "_kernel_time"
_CONTAINERS = ("If", "Loop", "Scan")


class _OnnxRuntime(Dialect):
    name = "onnx runtime"
    call_markers = (_RUN,)

    def recognises(self, clues: Clues) -> bool:
        return clues.category in ("Session", "Node") and any(
            name == _RUN or name.endswith(_NODE) for name in clues.names
        )

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        if category != "Node" or not name.endswith(_NODE):
            return Op(name)
        # PyTorch's exporter names a node by its module: `/encoder/layers.0/Conv`.
        node, op_type = name.removesuffix(_NODE).lstrip("/"), str(args.get("op_name") or "unknown")
        return Op(
            node,
            op_type,
            shapes=str(args.get("input_type_shape") or ""),
            layer=node.rpartition("/")[0].strip("/"),
            category="copy" if op_type.startswith("Memcpy") else "compute",
            phase=Phase.FORWARD,
        )

    def roles(self, trace: Trace) -> Ints:
        from ...dialects import roles

        role = roles.by_op_and_lane(trace)
        roles.drop_containers(trace, role, _CONTAINERS.__contains__)
        roles.keep_outermost(trace, role)
        return role

    def kind_of(self, ops: Iterable[Op]) -> str:
        return "predict"


ONNX_RUNTIME = _OnnxRuntime()
