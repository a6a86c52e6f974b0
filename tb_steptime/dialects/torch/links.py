"""Kineto: tying kernels to the ops that launched them, and ops to their modules and phases."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...model.intervals import Ints
from ...model.ops import Phase
from ...model.roles import holders, where_op
from ...model.trace import Op, Trace
from ..dialect import Links


class TorchLinks(Links):
    def __init__(self) -> None:
        self._launches: dict[str, int] = {}
        self._kernels: dict[int, str] = {}
        self._sequence: dict[int, str] = {}  # a backward op has the number of its forward op

    def note(self, span: int, op: Op, args: Mapping[str, Any]) -> None:
        if "correlation" in args:
            if op.type:
                self._kernels[span] = str(args["correlation"])
            else:
                self._launches[str(args["correlation"])] = span
        elif "Sequence number" in args:
            self._sequence[span] = str(args["Sequence number"])

    def apply(self, trace: Trace) -> None:
        kernels = np.zeros(len(trace.op), dtype=bool)
        kernels[list(self._kernels)] = True
        host_ops = where_op(trace, lambda op: op.type) & ~kernels
        owner = holders(trace, host_ops, outermost=True)
        optimizing = where_op(trace, lambda op: op.name.startswith("Optimizer."))
        in_optimizer = holders(trace, optimizing) >= 0
        layers = _module_paths(trace, holders(trace, where_op(trace, lambda op: op.layer)))
        forward = {number: layers[span] for span, number in self._sequence.items() if layers[span]}

        described: dict[int, Op] = {}
        for span in np.flatnonzero(host_ops).tolist():
            op = trace.ops[trace.op[span]]
            phase, layer = Phase.OPTIMIZER if in_optimizer[span] else Phase.FORWARD, layers[span]
            if op.name.startswith("autograd::") or "Backward" in op.name or "Grad" in op.name:
                phase, layer = Phase.BACKWARD, forward.get(self._sequence.get(span, ""), "")
            described[span] = replace(op, name=op.type, layer=layer, phase=phase)
        for span, correlation in self._kernels.items():
            launch = self._launches.get(correlation)
            if launch is not None:
                trace.launches[span] = int(trace.start[launch])
            unnamed = trace.ops[trace.op[span]].type == "unknown"
            if unnamed and launch is not None and owner[launch] >= 0:
                described[span] = described[int(owner[launch])]
        table = {op: index for index, op in enumerate(trace.ops)}
        for span, op in described.items():
            trace.op[span] = table.setdefault(op, len(table))
        trace.ops = list(table)


def _module_paths(trace: Trace, holder: Ints) -> list[str]:
    """For each span, the path of the nested modules around it."""
    modules = np.flatnonzero(where_op(trace, lambda op: op.layer))
    end = trace.end
    paths: dict[int, str] = {-1: ""}
    stack: list[int] = []
    for span in sorted(modules.tolist(), key=lambda i: (trace.lane[i], trace.start[i], -end[i])):
        while stack and (trace.lane[stack[-1]] != trace.lane[span] or end[stack[-1]] < end[span]):
            stack.pop()
        name = trace.ops[trace.op[span]].layer
        paths[span] = f"{paths[stack[-1]]}/{name}" if stack else name
        stack.append(span)
    return [paths[span] for span in holder.tolist()]
