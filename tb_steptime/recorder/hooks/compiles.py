"""Traces of a `tf.function`, and which argument made each one necessary."""

from __future__ import annotations

import threading
import time
from typing import Any, Dict, Iterator, NamedTuple

from .. import frames, runtime
from ..core import Part
from ..patching import Call, Installer, observe

_MOST_FUNCTIONS = 2000
_MOST_CHANGES = 8


class _Argument(NamedTuple):
    """What a trace assumes about one argument, as text: it must not keep the user's data alive."""

    value: str | None = None
    dtype: str | None = None
    shape: str | None = None
    object: str | None = None

    def __str__(self) -> str:
        return " ".join(part for part in self if part is not None)


_Signature = Dict[str, _Argument]


class _Compiles(Part):
    def __init__(self) -> None:
        self.last: dict[object, tuple[int, _Signature]] = {}  # by source function
        self.threads: set[int] = set()  # that are tracing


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
        yield name, _Argument(value=repr(constraint.value)[:80])
    else:
        yield name, _Argument(object=repr(constraint)[:200])


def _changes(before: _Signature, after: _Signature) -> Iterator[dict[str, str]]:
    absent = _Argument(value="absent")
    for name in {**after, **before}:
        was, now = before.get(name, absent), after.get(name, absent)
        if was == now:
            continue
        if was is absent or now is absent:  # a list of another length, for one
            how = "shape"
        else:
            how = next(field for field, a, b in zip(was._fields, was, now) if a != b)
        yield {"argument": name, "was": str(was), "now": str(now), "how": how}


def _on_trace(call: Call) -> Iterator[None]:
    recorder, thread = runtime.recorder, threading.get_ident()
    if recorder is None or thread in recorder.saves:
        return
    compiles, options = recorder.part(_Compiles), call.argument(3, "tracing_options")
    if thread in compiles.threads:
        return
    is_new_object = options.function_cache is None or len(options.function_cache) == 0
    compiles.threads.add(thread)
    start = time.time_ns()
    yield
    duration = time.time_ns() - start
    compiles.threads.discard(thread)
    for_tf_data = "_tf_data_function" in (options.attributes or {})
    if call.error is not None or for_tf_data or options.name == "initialize_variables":
        return

    code, step = frames.code_of(options.python_function), recorder.open_step()
    # Keras trains, evaluates and predicts through one source function.
    is_shared = code is not None and not frames.is_user_code(code)
    source = (code, options.name, step.name if step and is_shared else None)
    parameters = call.argument(0, "function_type").parameters
    signature = dict(
        leaf for name, value in parameters.items() for leaf in _flatten(name, value.type_constraint)
    )
    count, before = compiles.last.get(source, (0, signature))
    if count or len(compiles.last) < _MOST_FUNCTIONS:
        compiles.last[source] = count + 1, signature
    recorder.journal.write(
        "compile",
        function=options.name,
        start=start,
        duration_ns=duration,
        where=frames.where(),
        defined=frames.definition(code),
        count=count + 1,
        fresh=count > 0 and is_new_object,
        changed=list(_changes(before, signature))[:_MOST_CHANGES],
    )


INSTALLERS: list[tuple[str, Installer]] = [
    (
        "tensorflow.python.eager.polymorphic_function.tracing_compilation",
        lambda module: observe(module, "_create_concrete_function", _on_trace),
    )
]
