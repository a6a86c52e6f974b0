"""What a fix needs to know about a `tf.data` stage. Nothing here runs an op."""

from __future__ import annotations

import sys
from typing import Any

from ... import kit

NOTE = "_steptime_stage"
_KEEP_BATCHES = (
    *("Prefetch", "Map", "ParallelMap", "Repeat", "Shuffle", "Cache", "Take", "Skip"),
    *("Options", "Zip", "Filter", "AssertCardinality", "DatasetV1Adapter"),
)


def unwrapped(dataset: Any) -> Any:
    while type(dataset).__name__ == "DatasetV1Adapter":
        dataset = dataset._dataset
    return dataset


class Datasets(kit.Datasets):
    frees_slowly = True

    def batch_size(self, data: Any) -> int | None:
        while hasattr(data, "_inputs") or hasattr(data, "_original_dataset"):
            facts, kind = vars(data), type(data).__name__.lstrip("_")
            size = facts.get("_batch_size", facts.get("_batch_size_t"))
            if size is not None:
                return _whole_number(size)
            if "_original_dataset" in facts:  # a distributed one
                data = facts["_original_dataset"]
            elif kind.startswith(_KEEP_BATCHES) and data._inputs():
                data = data._inputs()[0]
            else:
                break
        return None

    def describe(self, data: Any) -> kit.Record | None:
        """The name is the one that the recorder gave the stage, once it has been noted."""
        if not hasattr(data, "_inputs") or not hasattr(data, "element_spec"):
            return None
        return {"kind": "dataset", "name": getattr(vars(unwrapped(data)).get(NOTE), "name", None)}


def mark_op(dataset: Any, name: str | None) -> None:
    with kit.guarded(AttributeError, TypeError):
        vars(dataset._variant_tensor.op)[NOTE] = name


def initialized_by(graph: Any, names: tuple[str, ...]) -> str | None:
    """The stage whose iterator these session fetches initialize, if any."""
    with kit.guarded(KeyError, IndexError, ValueError):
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


def describe(dataset: Any) -> kit.Record:
    facts: kit.Record = {"made_by": kit.frames.call_site()[1]}
    for key, find in (("count", _count), ("element_bytes", _element_bytes)):
        with kit.guarded():  # only partly constructed, or has unknown sizes
            facts[key] = find(dataset)
    return facts
