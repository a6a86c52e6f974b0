"""Which op each node of a StepStats runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, repeat

import msgspec
import numpy as np
from msgspec.structs import replace

from ...frameworks.tensorflow.dialect.names import session_op
from ...model.intervals import Ints
from ...model.trace import Op
from . import wire
from .nodes import Nodes
from .schema import messages, text

_pb = messages(Shape="dimensions:Dimension*=2", Dimension="size:int64=1")
_DTYPES = {1: "float32", 2: "float64", 3: "int32", 9: "int64", 10: "bool", 14: "bfloat16"}
_DTYPES |= {4: "uint8", 7: "string", 8: "complex64", 18: "complex128", 19: "float16"}
_CALL = re.compile(r"(?:\[.*\] )?\S+ = ([^\s(]+)\((.*)\)", re.DOTALL)
_DTYPE, _SHAPE = wire.Field("int64", 1, inside=(7, 3)), wire.Field("bytes", 2, inside=(7, 3))
_Outputs = tuple[int, tuple[bytes, ...]]
"""The first dtype and the shapes of a node's outputs."""


def ops_of(nodes: Nodes, shapes: bool) -> tuple[list[Op], Ints]:
    """Returns the distinct ops, and each node's index into them. Don't modify the list.

    Steps that run the same ops get the same list, in whatever order the ops ran.
    """
    ops: list[Op] = []
    for device, rows in nodes.by_device():
        outputs: Iterable[_Outputs] = repeat((0, ()))
        names, labels = nodes.name[rows].tolist(), nodes.label[rows].tolist()
        if "/host:" in device:  # `id=7,device=...` names no op, and changes with every step
            labels = [b"" if label[:3] == b"id=" else label for label in labels]
        elif shapes:
            outputs = _outputs(nodes.messages[rows].tolist())
        ops += map(_op, repeat(device), names, labels, outputs)
    listed, index = _listed(frozenset(ops))
    return listed, np.fromiter(map(index.__getitem__, ops), np.int64, len(ops))


def _outputs(nodes: list[bytes]) -> Iterator[_Outputs]:
    dtypes, (owner, shapes, _) = wire.every(nodes, _DTYPE, _SHAPE)
    edges, flat = np.searchsorted(owner, np.arange(len(nodes) + 1)).tolist(), tuple(shapes)
    return zip(
        dtypes.first().tolist(), [flat[start:end] for start, end in pairwise(edges)], strict=True
    )


@lru_cache(maxsize=4)
def _listed(ops: frozenset[Op]) -> tuple[list[Op], dict[Op, int]]:
    listed = sorted(ops, key=msgspec.msgpack.Encoder().encode)
    return listed, {op: index for index, op in enumerate(listed)}


@lru_cache(maxsize=1 << 12)
def _shape(shape: bytes) -> str:
    return str([dimension.size for dimension in _pb.Shape.FromString(shape).dimensions])


@lru_cache(maxsize=1 << 17)
def _op(device: str, name: bytes, label: bytes, outputs: _Outputs) -> Op:
    node, call = text(name), text(label)
    found = _CALL.match(call)
    op_type, inputs = found.groups() if found else ("", "")
    if not found and call.startswith(node + ":"):  # an old kernel's label
        op_type = call.removeprefix(node + ":")
    op = session_op(device, node, op_type, tuple(inputs.split(", ")) if inputs else ())
    dtype = _DTYPES.get(outputs[0], "")
    shapes = " ".join(map(_shape, outputs[1]))
    return replace(op, shapes=shapes, dtype=dtype) if dtype or shapes else op
