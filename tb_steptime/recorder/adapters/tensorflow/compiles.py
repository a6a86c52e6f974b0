"""Records each trace of a `tf.function`, and which argument caused it."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, Iterator

from ... import kit
from ...kit import Argument
from . import shape_compiles
from .functions import FUNCTION, POLYMORPHIC

HOOKS = kit.Hooks("traces of a tf.function", "steps")

_LONGEST = 200


def _flatten(name: str, constraint: Any) -> Iterator[tuple[str, Argument]]:
    """The leaves of one of TensorFlow's trace types."""
    if hasattr(constraint, "dtype") and hasattr(constraint, "shape"):
        yield name, Argument(dtype=constraint.dtype.name, shape=str(constraint.shape))
    elif hasattr(constraint, "mapping"):
        for key, item in constraint.mapping.items():
            yield from _flatten(f"{name}[{key!r}]", item)
    elif hasattr(constraint, "components"):
        for index, item in enumerate(constraint.components):
            yield from _flatten(f"{name}[{index}]", item)
    elif hasattr(constraint, "components_tuple"):
        yield from _flatten(name, constraint.components_tuple)
    elif hasattr(constraint, "attributes"):
        yield from _flatten(name, constraint.attributes)
    elif hasattr(constraint, "_ref"):
        target = constraint._ref()
        yield name, Argument(object=f"{type(target).__name__} at {id(target):#x}")
    elif hasattr(constraint, "value"):
        yield name, Argument(value=repr(constraint.value)[:_LONGEST])
    else:
        yield name, Argument(object=repr(constraint)[:_LONGEST])


def _flatten_value(name: str, value: Any) -> Iterator[tuple[str, Argument]]:
    """Like `_flatten`, for older versions, which keep the argument with specs for its tensors."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        yield name, Argument(dtype=value.dtype.name, shape=str(value.shape))
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flatten_value(f"{name}[{key!r}]", item)
    elif value is None or isinstance(value, (str, bytes, int, float)):
        yield name, Argument(value=repr(value)[:_LONGEST])
    else:  # an iterator's spec or the like; these versions keep nothing of other objects
        yield name, Argument(object=type(value).__name__)


def _is_tensorflows_own(name: str, attributes: Any) -> bool:
    return "_tf_data_function" in (attributes or {}) or name == "initialize_variables"


def _on_trace(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    options = call.argument(3, "tracing_options")
    is_new = options.function_cache is None or len(options.function_cache) == 0
    with kit.compiles.timed(recorder) as facts:
        yield
        shape_compiles.watch(call.result)
        if facts is not None and not _is_tensorflows_own(options.name, options.attributes):
            parameters = call.argument(0, "function_type").parameters.items()
            leaves = (
                leaf for key, one in parameters for leaf in _flatten(key, one.type_constraint)
            )
            name, code = options.name, kit.frames.code_of(options.python_function)
            facts.update(kit.compiles.describe(recorder, name, code, is_new, dict(leaves)))


class _FirstCall(threading.local):
    is_under_way = False


_first_call = _FirstCall()


def _on_first_call(call: kit.Call) -> kit.Running:
    """Flags a `tf.function`'s first call.

    Older versions give each `tf.function` two tracers, so a new tracer does not imply a new
    function object.
    """
    before, _first_call.is_under_way = _first_call.is_under_way, True
    try:
        yield
    finally:
        _first_call.is_under_way = before


def _on_old_trace(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    tracer = call.args[0]
    with kit.compiles.timed(recorder) as facts:
        yield
        shape_compiles.watch(call.result)
        function = tracer._python_function
        # A `tf.function` wraps its source in `wrapped_fn`. Other tracers are TensorFlow's own.
        is_wrapped = getattr(getattr(function, "__code__", None), "co_name", "") == "wrapped_fn"
        if facts is not None and is_wrapped and not _is_tensorflows_own(tracer._name, None):
            code, is_new = kit.frames.code_of(function), _first_call.is_under_way
            signature = _old_signature(code, call.result)
            facts.update(kit.compiles.describe(recorder, tracer._name, code, is_new, signature))


def _old_signature(code: Any, concrete: Any) -> kit.compiles.Signature:
    args, kwargs = concrete.structured_input_signature
    names = (
        [name for name in code.co_varnames[: code.co_argcount] if name != "self"] if code else []
    )
    named = {names[at] if at < len(names) else f"args_{at}": one for at, one in enumerate(args)}
    return dict(leaf for pair in {**named, **kwargs}.items() for leaf in _flatten_value(*pair))


def _on_any_trace(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    is_method = hasattr(call.args[0], "_python_function") if call.args else False
    return (_on_old_trace if is_method else _on_trace)(call, recorder)


HOOKS.add(
    _on_any_trace,
    f"{POLYMORPHIC}.tracing_compilation:_create_concrete_function",  # from TensorFlow 2.14
    f"{POLYMORPHIC}.tracing_compiler:TracingCompiler._create_concrete_function",
    "tensorflow.python.eager.function:Function._create_graph_function",  # until 2.10
)
HOOKS.add(_on_first_call, f"{FUNCTION}._initialize")
