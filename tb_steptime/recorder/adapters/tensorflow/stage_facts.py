"""What a fix needs to know about a `tf.data` stage. Nothing here runs an op."""

from __future__ import annotations

import sys
from typing import Any

from ... import core

NOTE = "_steptime_stage"


def unwrapped(dataset: Any) -> Any:
    while type(dataset).__name__ == "DatasetV1Adapter":
        dataset = dataset._dataset
    return dataset


def name_of(dataset: Any) -> str | None:
    """The name that the recorder gave the stage; None until the stage has been noted."""
    return getattr(vars(unwrapped(dataset)).get(NOTE), "name", None)


def mark_op(dataset: Any, name: str | None) -> None:
    with core.guarded(AttributeError, TypeError):
        vars(dataset._variant_tensor.op)[NOTE] = name


def initialized_by(graph: Any, names: tuple[str, ...]) -> str | None:
    """The stage whose iterator these session fetches initialize, if any."""
    with core.guarded(KeyError, IndexError, ValueError):
        op = graph.get_operation_by_name(names[0])
        if op.type == "MakeIterator":
            while NOTE not in vars(op):
                op = op.inputs[0].op
            return str(vars(op)[NOTE])
    return None


def _whole_number(tensor: Any) -> int | None:
    value = sys.modules["tensorflow.python.framework.tensor_util"].constant_value(tensor)
    return None if value is None or value.ndim else int(value)


def _count(dataset: Any) -> int | None:
    """A source's element count, a shuffle's buffer size, or the count of a take or a repeat."""
    held = vars(dataset)
    if "TensorSlice" in type(dataset).__name__:
        return int(held["_tensors"][0].shape[0])
    if "_stop" in held:
        return len(range(*(_whole_number(held[key]) or 0 for key in ("_start", "_stop", "_step"))))
    count = held.get("_count", held.get("_buffer_size"))
    return None if count is None else _whole_number(count)


def _element_bytes(dataset: Any) -> int | None:
    specs = sys.modules["tensorflow.python.util.nest"].flatten(dataset.element_spec)
    if any(spec.dtype.name in ("string", "variant") for spec in specs):
        return None
    return int(sum(spec.shape.num_elements() * spec.dtype.size for spec in specs))


def describe(dataset: Any) -> core.Record:
    facts: core.Record = {"made_by": core.frames.call_site()[1]}
    for key, find in (("count", _count), ("element_bytes", _element_bytes)):
        with core.guarded():  # only partly constructed, or has unknown sizes
            facts[key] = find(dataset)
    return facts
