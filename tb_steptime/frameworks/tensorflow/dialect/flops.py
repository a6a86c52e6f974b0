"""The FLOPs of a session's ops, from the shapes in its trace."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ....dialects.flops import flops_of, is_product
from ....model.ops import Phase
from ....model.trace import Op
from .ops import producer_of


def shapes_of(op: Op) -> list[list[int]]:
    """Returns the shapes of an op's outputs."""
    return [json.loads(shape) for shape in re.findall(r"\[[-\d, ]*\]", op.shapes)]


def with_flops(ops: Sequence[Op], equations: Mapping[str, str] | None = None) -> list[Op]:
    """Adds FLOPs to the ops of one step. `equations` are the einsums', which a trace lacks.

    A kernel's span has no shapes, so its FLOPs are counted on the op that launched it.
    """
    shaped = {op.name: op for op in ops if op.shapes}
    return [
        replace(op, flops=_count(op, shaped, (equations or {}).get(op.name)))
        if op.shapes and op.phase is Phase.FORWARD and is_product(op.type)
        else op
        for op in ops
    ]


def _count(op: Op, shaped: Mapping[str, Op], equation: str | None) -> int:
    def shape(tensor: str) -> list[int] | None:
        source = shaped.get(tensor) or shaped.get(producer_of(tensor))
        slot = int(found[1]) if (found := re.search(r":(\d+)$", tensor)) else 0
        shapes = shapes_of(source) if source else []
        # The trace lists only the outputs that were produced: a `Switch` produces one of two.
        return shapes[min(slot, len(shapes) - 1)] if shapes else None

    inputs = [shape(tensor) for tensor in op.inputs if not tensor.startswith("^")]
    return flops_of(op.type, inputs or None, shapes_of(op)[0], equation)
