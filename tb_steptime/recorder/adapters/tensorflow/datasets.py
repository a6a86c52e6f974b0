"""The stages of `tf.data` pipelines, with the user's function behind each.

A profile identifies a stage only by its name, and TensorFlow 2 numbers unnamed stages where Python
cannot see it. So each new unnamed stage gets a name here, as if by `name=`. A pipeline that is
rebuilt gets the same names. Pipelines outlive a recording, and so do these notes.
"""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

from ... import kit
from . import kinds, stage_facts
from .backend import DATASETS, GRAPHS
from .growth import Growth
from .stage_facts import NOTE, unwrapped

HOOKS = kit.Hooks("the functions of tf.data stages", "pipeline")

_DATA = "tensorflow.python.data.ops"
_MOST_STAGES = 2000
_FIRST_NUMBER = 1_000_000  # far above the numbers that TensorFlow assigns
_DEEPEST_OLD_PIPELINE = 100
_MOST_BYTES_TO_SERIALIZE = 64 << 20
_TYPES = {"tensor_slice": "from_tensor_slices", "tensor": "from_tensors", "t_f_record": "tf_record"}


class _Note(NamedTuple):
    """Kept on a dataset."""

    name: str | None  # None beyond the cap
    depth: int
    made_by: dict[object, int]  # for each line that built the pipeline: steps done at that time


_names: dict[object, str] = {}
_last_function = (0, 0)  # the function last traced for a stage: (id, start of tracing)


def _inputs(dataset: Any) -> list[Any]:
    with kit.guarded(AttributeError):  # the dataset may be only partly constructed
        return [unwrapped(each) for each in dataset._inputs()]
    return []


def _function(dataset: Any) -> Any:
    wrappers = (
        v for v in vars(dataset).values() if type(v).__name__ == "StructuredFunctionWrapper"
    )
    return next(wrappers, None)


def _type(class_name: str) -> str:
    bare = re.sub(r"^Parallel|Dataset|V\d$", "", class_name)
    snake = re.sub(r"(?<!^)(?=[A-Z])", "_", bare).lower()
    return _TYPES.get(snake, snake)


def _op_types(wrapper: Any) -> list[str] | None:
    graph = getattr(wrapper.function, "graph", None)
    if graph is None:
        return None
    return sorted({op_type for op_type, _ in kinds.ops_of_function(graph)} - {"Placeholder"})


def _generator() -> Any:
    """The user's generator, if this stage is being created by `from_generator`."""
    for frame in kit.frames.outwards():
        if frame.f_code.co_name.lstrip("_") == "from_generator":
            return frame.f_locals.get("generator")
    return None


def _describe(dataset: Any, where: str | None, known_name: str | None) -> str | None:
    """Records a stage unless it is known already, and returns its name."""
    class_name, wrapper = type(dataset).__name__.lstrip("_"), _function(dataset)
    generator = _generator() if class_name == "FlatMapDataset" else None
    code = kit.frames.code_of(generator or wrapper._func) if wrapper else None
    inputs = [vars(each)[NOTE].name for each in _inputs(dataset) if NOTE in vars(each)]
    given = known_name or vars(dataset).get("_name")
    key = (class_name, where, code, given, *inputs)
    if key not in _names and len(_names) < _MOST_STAGES:
        _names[key] = name = str(given or f"{class_name}:{_FIRST_NUMBER + len(_names)}")
        stage = {
            "name": name,
            "type": "from_generator" if generator else _type(class_name),
            "input": inputs[0] if inputs else None,
            "inputs": inputs,
            "function": code and code.co_name,
            "defined": kit.frames.definition(code),
            "where": where,
            "batch_size": DATASETS.batch_size(dataset) if "Batch" in class_name else None,
            "parallel": vars(dataset).get("_num_parallel_calls") is not None,
            **stage_facts.describe(dataset),
        }
        ops = {"op_types": _op_types(wrapper)} if wrapper else {}
        kit.remember("dataset", stages=[{**stage, **ops}])
    return _names.get(key)


def _note_new(dataset: Any) -> _Note:
    notes = vars(dataset)
    if NOTE in notes:
        return notes[NOTE]  # type: ignore[no-any-return]
    start, recorder, where = kit.clock.now(), kit.current(), kit.frames.where()
    inputs = [_note_old(each) for each in _inputs(dataset)]
    depth = 1 + max((note.depth for note in inputs), default=0)
    made_by = {line: done for note in inputs for line, done in note.made_by.items()}
    stage_type = _type(type(dataset).__name__.lstrip("_"))
    # A new pipeline in each epoch is not growth. A line that extends its own result is.
    done = recorder.state.steps_done if recorder else 0
    if made_by.setdefault((where, stage_type), done) < done and recorder:
        if id(_function(dataset)) == _last_function[0]:
            start = _last_function[1]
        recorder.notes(Growth).add(recorder, "datasets", stage_type, depth, start)
    note = notes[NOTE] = _Note(_describe(dataset, where, None), depth, made_by)
    return note


def _note_old(dataset: Any) -> _Note:
    """Catches up on a pipeline that was built before the hooks were in place."""
    if NOTE not in vars(dataset):
        chain = [dataset]
        for stage in chain:
            if len(chain) < _DEEPEST_OLD_PIPELINE:
                chain += [each for each in _inputs(stage) if NOTE not in vars(each)]
        names = _names_by_function(chain)
        for depth, stage in enumerate(reversed(chain), start=1):
            wrapper = _function(stage)
            name = names.get(wrapper.function.name) if names and wrapper else None
            vars(stage).setdefault(NOTE, _Note(_describe(stage, None, name), depth, {}))
    return vars(dataset)[NOTE]  # type: ignore[no-any-return]


def _names_by_function(chain: list[Any]) -> dict[bytes, str]:
    """TensorFlow's own stage names, by function name.

    They appear only in the pipeline's serialized graph, which also contains all its data.
    """
    if not GRAPHS.is_eager() or not hasattr(type(chain[0]), "_metadata"):
        return {}
    with kit.guarded():  # not every pipeline can be serialized
        tensors = [tensor for stage in chain for tensor in vars(stage).get("_tensors", ())]
        for wrapper in filter(None, map(_function, chain)):
            tensors += wrapper.function.captured_inputs
        if sum(t.shape.num_elements() * t.dtype.size for t in tensors) > _MOST_BYTES_TO_SERIALIZE:
            return {}
        ignore = sys.modules["tensorflow.python.data.ops.options"].ExternalStatePolicy.IGNORE
        graph_def = sys.modules["tensorflow.core.framework.graph_pb2"].GraphDef.FromString(
            chain[0]._as_serialized_graph(external_state_policy=ignore).numpy()
        )
        metadata = sys.modules["tensorflow.core.framework.dataset_metadata_pb2"].Metadata
        return {
            value.func.name.encode(): metadata.FromString(node.attr["metadata"].s).name.decode()
            for node in graph_def.node
            if "metadata" in node.attr
            for value in node.attr.values()
            if value.func.name
        }
    return {}


def _is_a_stage(dataset: Any) -> bool:
    """Whether to record a dataset as a stage.

    Wrappers and handles do not count. A dataset created inside another stage's function counts only
    if it maps the user's code.
    """
    if type(dataset).__name__ in ("DatasetV1Adapter", "_VariantDataset"):
        return False
    callers = (frame.f_code.co_name for frame in kit.frames.outwards())
    if not any(name in ("wrapper_helper", "_wrapper_helper") for name in callers):
        return True
    wrapper = _function(dataset)
    code = kit.frames.code_of(wrapper._func) if wrapper else None
    # AutoGraph has rewritten a function that is defined inside another stage's.
    return code is not None and (
        kit.frames.is_user_code(code)
        or hasattr(wrapper._func, "ag_module")
        or hasattr(wrapper._func, "autograph_info__")
    )


def _on_metadata(call: kit.Call) -> kit.Running:
    """TensorFlow 2 reads this property just before it makes a stage's op."""
    if "_variant_tensor_attr" in vars(call.args[0]):  # the op already exists
        return
    yield
    if _is_a_stage(call.args[0]):
        name = _note_new(call.args[0]).name
        if name and not call.result.name:
            call.result.name = name.encode()


def _on_new_dataset(call: kit.Call) -> kit.Running:
    yield
    if _is_a_stage(call.args[0]):
        name = _note_new(call.args[0]).name
        if not GRAPHS.is_eager():
            stage_facts.mark_op(call.args[0], name)


def _on_new_function(call: kit.Call) -> kit.Running:
    global _last_function
    start = kit.clock.now()
    yield
    _last_function = id(call.args[0]), start


def _on_new_iterator(call: kit.Call) -> kit.Running:
    dataset = call.argument(1, "dataset")
    if not hasattr(dataset, "_inputs") or not _is_a_stage(unwrapped(dataset)):
        return
    name, start = _note_old(unwrapped(dataset)).name, kit.clock.now()
    yield
    recorder = kit.training()
    if recorder is not None and GRAPHS.is_eager():
        where, called = kit.frames.call_site()
        recorder.log.write_since("iterator", start, where=where, called=called, stage=name)


HOOKS.add(_on_new_dataset, f"{_DATA}.dataset_ops:DatasetV2.__init__")
HOOKS.optional(_on_metadata, f"{_DATA}.dataset_ops:DatasetV2._metadata")
HOOKS.optional(_on_new_iterator, f"{_DATA}.iterator_ops:OwnedIterator.__init__")
_WRAPPER = f"{_DATA}.(structured_function|dataset_ops):StructuredFunctionWrapper"
HOOKS.add(_on_new_function, f"{_WRAPPER}.__init__")
