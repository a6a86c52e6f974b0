"""For a trial: seeds, batches, losses and weights. In a graph, one more op reports each batch."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ... import kit
from .backend import GRAPHS
from .functions import FUNCTION

HOOKS = kit.Hooks("a trial's batches and weights", "steps")

_PYTHON = "tensorflow.python"
_SESSION = f"{_PYTHON}.client.session:BaseSession"
_VARIABLES = 64


def _module(name: str) -> Any:
    return sys.modules[f"{_PYTHON}.{name}"]


def _seed(tf: Any) -> None:
    if hasattr(tf.random, "set_seed"):
        tf.random.set_seed(kit.seeds.of())


def _on_op_seed(call: kit.Call) -> kit.Running:
    """In a session's graph, an op's seed depends on the number of ops, which an edit changes."""
    yield
    if not _module("framework.ops").executing_eagerly_outside_functions():
        own = call.argument(0, "op_seed")
        call.result = (
            kit.seeds.of(),
            1 + kit.witness.current.updates if own is None else call.result[1],
        )


def _report(*parts: Any) -> bool:
    kit.witness.current.batch("read", parts)
    return True


def _on_batch(call: kit.Call) -> kit.Running:
    yield
    tf = sys.modules["tensorflow"]
    parts = [each for each in tf.nest.flatten(call.result) if isinstance(each, tf.Tensor)]
    parts = [each for each in parts if each.dtype.is_numpy_compatible]
    if GRAPHS.is_eager():
        if kit.training() is not None:
            _report(*parts)
    elif parts:
        reported = tf.compat.v1.py_func(_report, parts, tf.bool)
        if GRAPHS.name() is None:  # a session runs only the ops that it needs

            def after(part: Any) -> Any:
                return tf.identity(part) if isinstance(part, tf.Tensor) else part

            with tf.control_dependencies([reported]):
                call.result = tf.nest.map_structure(after, call.result)


def _on_gradient(call: kit.Call) -> None:
    sources = sys.modules["tensorflow"].nest.flatten(call.argument(2, "sources"))
    variables = [each for each in sources if hasattr(each, "assign")]
    if variables:
        kit.witness.current.model(id(variables[0]), lambda: variables)
    loss, recorder = call.argument(1, "target"), kit.current()
    if GRAPHS.is_eager():
        kit.witness.current.loss(loss)
    elif recorder is not None and _may_report(loss, recorder.state.open_step()):
        sys.modules["tensorflow"].compat.v1.py_func(kit.witness.current.loss, [loss], [])


def _may_report(loss: Any, step: kit.Step | None) -> bool:
    """XLA can't call Python, and Keras reports its loss itself."""
    if step is None or step.name == "train_function" or not hasattr(loss, "graph"):
        return False
    is_number = loss.shape.rank == 0 and loss.dtype.name in ("float32", "float64")
    return is_number and not _module("ops.control_flow_util").GraphOrParentsInXlaContext(loss.graph)


def _on_function(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    if GRAPHS.is_eager() and recorder.state.open_step() is not None:
        kit.witness.current.batch("fed", (call.args[1:], call.kwargs))
        yield
        kit.witness.current.loss(call.result)


def _weights(session: Any) -> Any:
    """The newest come first, since a graph may hold earlier models too."""
    variables = session.graph.get_collection("trainable_variables")[::-1]
    variables = [each for each in variables if not each.name.startswith("training")]  # Keras' slots
    return session._run(None, variables[:_VARIABLES], None, None, None)


def _in_session(session: Any, fed: Any, call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    step, seen = recorder.state.open_step(), kit.witness.current
    if step is None:
        return
    seen.batch("fed", fed)
    yield
    if step.kind == "train":
        seen.loss(call.result)
        seen.model("session", partial(_weights, session))
    elif step.kind in ("eval", "predict", "other"):
        seen.result(call.result)


def _on_run(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    return _in_session(call.args[0], call.argument(3, "feed_dict"), call, recorder)


def _on_callable(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    return _in_session(call.args[0]._session, call.args[1:], call, recorder)


_DATA = f"{_PYTHON}.data.ops"
HOOKS.on_import("tensorflow", _seed)
HOOKS.add(_on_op_seed, f"{_PYTHON}.framework.random_seed:get_seed")
HOOKS.add(
    _on_batch,
    f"{_DATA}.iterator_ops:(OwnedIterator|IteratorV2)._next_internal",
    f"{_DATA}.iterator_ops:Iterator.get_next",
    f"{_DATA}.optional_ops:_OptionalImpl.get_value",
)
HOOKS.add(_on_gradient, f"{_PYTHON}.eager.backprop:GradientTape.gradient")
HOOKS.add(_on_function, f"{FUNCTION}.__call__")
HOOKS.add(_on_run, f"{_SESSION}._run", only_if=kit.witness.is_watching)
HOOKS.add(_on_callable, f"{_SESSION}._Callable.__call__")
