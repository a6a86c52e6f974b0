"""Records each trace of a `tf.function`, and which argument caused it."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, Dict, Iterator, NamedTuple

from ... import core
from . import shape_compiles
from .functions import POLYMORPHIC

HOOKS = core.Hooks("traces of a tf.function", "steps")

_MOST_FUNCTIONS = 2000
_MOST_CHANGES = 8
_LONGEST = 200


class _Argument(NamedTuple):
    """What a trace assumes about one argument. It is text, so as not to keep user data alive."""

    value: str | None = None
    dtype: str | None = None
    shape: str | None = None
    object: str | None = None

    def __str__(self) -> str:
        return " ".join(part for part in self if part is not None)


_Signature = Dict[str, _Argument]


class _Compiles(core.Notes):
    def __init__(self) -> None:
        self.last: dict[object, tuple[int, _Signature]] = {}  # by source function


def _flatten(name: str, constraint: Any) -> Iterator[tuple[str, _Argument]]:
    """The leaves of one of TensorFlow's trace types."""
    if hasattr(constraint, "dtype") and hasattr(constraint, "shape"):
        yield name, _Argument(dtype=constraint.dtype.name, shape=str(constraint.shape))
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
        yield name, _Argument(object=f"{type(target).__name__} at {id(target):#x}")
    elif hasattr(constraint, "value"):
        yield name, _Argument(value=repr(constraint.value)[:_LONGEST])
    else:
        yield name, _Argument(object=repr(constraint)[:_LONGEST])


def _flatten_value(name: str, value: Any) -> Iterator[tuple[str, _Argument]]:
    """Like `_flatten`, for older versions, which keep the argument with specs for its tensors."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        yield name, _Argument(dtype=value.dtype.name, shape=str(value.shape))
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flatten_value(f"{name}[{key!r}]", item)
    elif value is None or isinstance(value, (str, bytes, int, float)):
        yield name, _Argument(value=repr(value)[:_LONGEST])
    else:  # an iterator's spec or the like; these versions keep nothing of other objects
        yield name, _Argument(object=type(value).__name__)


def _changes(before: _Signature, after: _Signature) -> Iterator[dict[str, str]]:
    absent = _Argument(value="absent")
    for name in {**after, **before}:
        was, now = before.get(name, absent), after.get(name, absent)
        if was == now:
            continue
        if was is absent or now is absent:  # such as a list of another length
            how = "shape"
        else:
            how = next(field for field, a, b in zip(was._fields, was, now) if a != b)
        yield {"argument": name, "was": str(was), "now": str(now), "how": how}


def _facts(
    recorder: core.Recorder, name: str, function: Any, is_new_object: bool, signature: _Signature
) -> core.Record:
    code, step = core.frames.code_of(function), recorder.open_step()
    # Keras trains, evaluates and predicts through one source function, for every model.
    is_shared = code is not None and not core.frames.is_user_code(code)
    source = (code, name, (step.name, recorder.fit_program) if step and is_shared else None)
    last = recorder.notes(_Compiles).last
    count, before = last.get(source, (0, signature))
    if count or len(last) < _MOST_FUNCTIONS:
        last[source] = count + 1, signature
    return {
        "function": name,
        "where": core.frames.where(),
        "defined": core.frames.definition(code),
        "count": count + 1,
        "fresh": count > 0 and is_new_object,
        "changed": list(_changes(before, signature))[:_MOST_CHANGES],
    }


def _is_tensorflows_own(name: str, attributes: Any) -> bool:
    return "_tf_data_function" in (attributes or {}) or name == "initialize_variables"


def _on_trace(call: core.Call) -> core.Running:
    recorder, options = core.current(), call.argument(3, "tracing_options")
    if recorder is None:
        return
    is_new_object = options.function_cache is None or len(options.function_cache) == 0
    with recorder.compiling() as facts:
        yield
        shape_compiles.watch(call.result)
        if facts is not None and not _is_tensorflows_own(options.name, options.attributes):
            parameters = call.argument(0, "function_type").parameters.items()
            leaves = (
                leaf for key, one in parameters for leaf in _flatten(key, one.type_constraint)
            )
            function = options.python_function
            facts.update(_facts(recorder, options.name, function, is_new_object, dict(leaves)))


class _FirstCall(threading.local):
    is_under_way = False


_first_call = _FirstCall()


def _on_first_call(call: core.Call) -> core.Running:
    """Flags a `tf.function`'s first call.

    Older versions give each `tf.function` two tracers, so a new tracer does not imply a new
    function object.
    """
    before, _first_call.is_under_way = _first_call.is_under_way, True
    try:
        yield
    finally:
        _first_call.is_under_way = before


def _on_old_trace(call: core.Call) -> core.Running:
    recorder, tracer = core.current(), call.args[0]
    if recorder is None:
        return
    with recorder.compiling() as facts:
        yield
        shape_compiles.watch(call.result)
        function = tracer._python_function
        # A `tf.function` wraps its source in `wrapped_fn`. Other tracers are TensorFlow's own.
        is_wrapped = getattr(getattr(function, "__code__", None), "co_name", "") == "wrapped_fn"
        if facts is not None and is_wrapped and not _is_tensorflows_own(tracer._name, None):
            signature = _old_signature(core.frames.code_of(function), call.result)
            is_new_object = _first_call.is_under_way
            facts.update(_facts(recorder, tracer._name, function, is_new_object, signature))


def _old_signature(code: Any, concrete: Any) -> _Signature:
    args, kwargs = concrete.structured_input_signature
    names = (
        [name for name in code.co_varnames[: code.co_argcount] if name != "self"] if code else []
    )
    named = {names[at] if at < len(names) else f"args_{at}": one for at, one in enumerate(args)}
    return dict(leaf for pair in {**named, **kwargs}.items() for leaf in _flatten_value(*pair))


def _on_any_trace(call: core.Call) -> core.Running:
    is_method = hasattr(call.args[0], "_python_function") if call.args else False
    return _on_old_trace(call) if is_method else _on_trace(call)


HOOKS.add(
    _on_any_trace,
    f"{POLYMORPHIC}.tracing_compilation:_create_concrete_function",  # from TensorFlow 2.14
    f"{POLYMORPHIC}.tracing_compiler:TracingCompiler._create_concrete_function",
    "tensorflow.python.eager.function:Function._create_graph_function",  # until 2.10
)
HOOKS.add(
    _on_first_call,
    f"{POLYMORPHIC}.polymorphic_function:Function._initialize",
    "tensorflow.python.eager.def_function:Function._initialize",
)
