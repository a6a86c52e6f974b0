"""The actual shapes in a graph that was traced with dynamic dimensions, such as the batch size.

The ops that lead to a tensor are copied into a scratch graph whose inputs have their real shapes,
and TensorFlow's shape inference does the rest. Nothing runs, and none of the user's code is called.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from ... import kit
from ...kit import Shape

_FETCHES = ("IteratorGetNext", "IteratorGetNextSync", "OptionalGetValue", "Placeholder")
_OPAQUE = (
    *("If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile"),
    *("PartitionedCall", "StatefulPartitionedCall"),
)
_LONGEST_SHAPE = 64  # a longer integer tensor is data, not a shape


def static_shape(tensor: Any) -> Shape:
    shape: Any = getattr(tensor, "shape", None)
    is_known = hasattr(shape, "as_list") and shape.is_fully_defined()
    return tuple(shape.as_list()) if is_known else None


class Shapes:
    """The tensor shapes in one call of a graph.

    Args:
        given: Maps a tensor's name to a function that returns its actual shape.
        batch: The first dimension of a batch that the graph fetches itself.
    """

    def __init__(self, given: dict[str, Callable[[], Shape]], batch: int | None) -> None:
        self.given, self.batch = given, batch
        self._scratch: Any = None
        self._copies: dict[str, Any] = {}

    def of(self, tensor: Any) -> Shape:
        shape = static_shape(tensor)
        if shape is None and hasattr(tensor, "op"):
            self._copy_ancestry(tensor)
            shape = static_shape(self._copies[tensor.name])
        return shape

    def _copy_ancestry(self, wanted: Any) -> None:
        pending = [wanted]
        while pending:
            tensor = pending[-1]
            if tensor.name in self._copies:
                pending.pop()
            elif self._is_source(tensor):
                self._copies[tensor.name] = self._placeholder(tensor, self._source_shape(tensor))
            else:
                missing = [each for each in tensor.op.inputs if each.name not in self._copies]
                pending += missing
                if not missing:
                    self._copy(tensor.op)

    def _is_source(self, tensor: Any) -> bool:
        if tensor.name in self.given or tensor.op.type in _FETCHES:
            return True
        if tensor.dtype.name in ("resource", "variant") or tensor.op.type == "ReadVariableOp":
            return True
        size = tensor.shape.num_elements()
        return size is not None and not (tensor.dtype.is_integer and size <= _LONGEST_SHAPE)

    def _source_shape(self, tensor: Any) -> Any:
        shape = self.given[tensor.name]() if tensor.name in self.given else None
        if shape is not None or not tensor.shape.ndims:
            return tensor.shape if shape is None else shape
        sizes = tensor.shape.as_list()
        is_batch = tensor.op.type in _FETCHES and tensor.name not in self.given
        return [self.batch, *sizes[1:]] if is_batch and sizes[0] is None else sizes

    def _copy(self, op: Any) -> None:
        inputs = [self._copies[tensor.name] for tensor in op.inputs]
        if op.type in _OPAQUE:
            copies = [self._placeholder(out, self._passed_through(op, out)) for out in op.outputs]
        else:
            try:
                copies = self._add(op.type, inputs, op.outputs, dict(op.node_def.attr))
                for copy, output in zip(copies, op.outputs):
                    copy.set_shape(output.shape)
            except Exception as error:  # an op that the scratch graph can't hold
                kit.let_through(error)
                copies = [self._placeholder(output, output.shape) for output in op.outputs]
        for output, copy in zip(op.outputs, copies):
            if output.name not in self.given:
                self._copies.setdefault(output.name, copy)

    def _passed_through(self, op: Any, output: Any) -> Any:
        """The output shape of an opaque op.

        A branch, such as dropout's, is assumed to return the shape of its matching input.
        """
        is_fetch = any("GetNextAsOptional" in tensor.op.type for tensor in op.inputs)
        if is_fetch and output.shape.ndims and output.shape.as_list()[0] is None:
            return [self.batch, *output.shape.as_list()[1:]]  # a replica's batch, or an empty one
        for tensor in op.inputs if output.shape.ndims and "While" not in op.type else ():
            if tensor.shape.ndims and tensor.shape.as_list() == output.shape.as_list():
                return self._copies[tensor.name].shape
        return output.shape

    def _placeholder(self, like: Any, shape: Any) -> Any:
        value = sys.modules["tensorflow.core.framework.attr_value_pb2"].AttrValue
        attributes = {
            "dtype": value(type=like.dtype.as_datatype_enum),
            "shape": value(shape=type(like.shape)(shape).as_proto()),
        }
        return self._add("Placeholder", [], [like], attributes)[0]

    def _add(self, op_type: str, inputs: list[Any], like: Any, attributes: dict[str, Any]) -> Any:
        if self._scratch is None:
            self._scratch = sys.modules["tensorflow.python.framework.ops"].Graph()
        public = {name: value for name, value in attributes.items() if not name.startswith("_")}
        dtypes = [tensor.dtype for tensor in like]
        return self._scratch._create_op_internal(op_type, inputs, dtypes, attrs=public).outputs
