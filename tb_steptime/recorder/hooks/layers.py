"""Which name scope belongs to which Keras layer, and which to an optimizer.

Names alone are ambiguous: `dense_1` may be a layer, or the second call of `dense`. So the scope is
noted while the layer is being called. A graph outlives a recording, and so do these notes.
"""

from __future__ import annotations

import threading
import weakref
from contextlib import contextmanager
from functools import partial
from typing import Any, Callable, Iterator

from .. import frames, runtime
from ..core import Part
from ..journal import Journal
from ..patching import Call, Installer, observe, observed

_MOST_LAYERS = 10_000
_MOST_SCOPES = 256  # of one layer
_OWN_VARIABLES = (
    "_trainable_variables",
    "_non_trainable_variables",
    "_trainable_weights",
    "_non_trainable_weights",
)


class _Layer:
    def __init__(self, layer: Any) -> None:
        self.name, self.class_name = str(layer.name), type(layer).__name__
        self.parent: _Layer | None = None  # the first layer to call it
        self.scopes: list[str] = []
        self.variables: dict[str, list[int | None]] | None = None

    def lineage(self) -> list[_Layer]:
        return [*(self.parent.lineage() if self.parent else []), self]

    @property
    def path(self) -> str:
        return "/".join(layer.name for layer in self.lineage())


class _Calls(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Layer] = []


_calls = _Calls()
_by_layer: weakref.WeakKeyDictionary[Any, _Layer] = weakref.WeakKeyDictionary()
_layers: list[_Layer] = []
_optimizer_scopes: list[str] = []
_edits = 0


class Reporter(Part):
    _written = 0

    def report(self, journal: Journal) -> None:
        if self._written == _edits:
            return
        self._written = _edits
        by_path: dict[str, dict[str, Any]] = {}
        for layer in _layers.copy():
            path = layer.path
            row = by_path.setdefault(
                path, {"path": path, "class": layer.class_name, "scopes": [], "variables": {}}
            )
            row["scopes"] += [scope for scope in layer.scopes if scope not in row["scopes"]]
            row["variables"].update(layer.variables or {})
        journal.write(
            "layers", layers=list(by_path.values()), optimizer_scopes=_optimizer_scopes.copy()
        )


def _edited() -> None:
    global _edits
    _edits += 1


def _variables(layer: Any) -> dict[str, list[int | None]]:
    own = (v for name in _OWN_VARIABLES for v in vars(layer).get(name, ()) if hasattr(v, "shape"))
    return {
        str(getattr(v, "path", None) or v.name).split(":")[0]: [
            getattr(size, "value", size) for size in v.shape
        ]
        for v in own
    }


@contextmanager
def _inside(layer: Any, scope: str | None) -> Iterator[_Layer]:
    noted, stack = _by_layer.get(layer), _calls.stack
    if noted is None:
        noted = _by_layer[layer] = _Layer(layer)
        if len(_layers) < _MOST_LAYERS:
            _layers.append(noted)
    if noted.parent is None and stack and noted not in stack[-1].lineage():
        noted.parent = stack[-1]
        _edited()
    if scope and scope not in noted.scopes and len(noted.scopes) < _MOST_SCOPES:
        noted.scopes.append(scope)
        _edited()
    stack.append(noted)
    try:
        yield noted
    finally:
        stack.pop()
    if noted.variables is None and getattr(layer, "built", True):
        noted.variables = _variables(layer)
        _edited()


def _is_symbolic(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return any(map(_is_symbolic, value))
    return type(value).__name__.endswith("KerasTensor")


def _on_layer(scope_of: Callable[[Any, Any], str], call: Call) -> Iterator[None]:
    layer, recorder = call.args[0], runtime.recorder
    # Keras 3's plain operations aren't layers; `tf.layers` are well named by their scopes.
    if not hasattr(layer, "add_weight") or hasattr(layer, "_keras_style"):
        return
    if not runtime.executing_eagerly():
        graph = runtime.default_graph()
        saving = recorder is not None and threading.get_ident() in recorder.saves
        if not saving and "scratch_graph" not in getattr(graph, "name", ""):  # finding shapes
            with _inside(layer, scope_of(layer, graph)):
                yield
        return
    if recorder is None or (not _calls.stack and _is_symbolic((call.args[1:], call.kwargs))):
        return
    is_model = not _calls.stack and hasattr(layer, "fit")
    step = recorder.begin("predict", str(layer.name)) if is_model else None
    with _inside(layer, None) as noted:
        if runtime.profiler_span is not None and runtime.profiler_is_on():
            with runtime.profiler_span("steptime.layer", path=noted.path):
                yield
        else:
            yield
    if step is not None:
        recorder.finish(step, call.error)


def _current_scope(layer: Any, graph: Any) -> str:
    return str(graph.get_name_scope())


def _coming_scope(layer: Any, graph: Any) -> str:
    name = str(layer._name_scope())
    return name[:-1] if name.endswith("/") else str(graph.unique_name(name, mark_as_used=False))


@contextmanager
def _entering(scope: Any, layer: Any) -> Iterator[str]:
    with scope as name, _inside(layer, name.rstrip("/")):
        yield name


def _on_keras2_name_scope(call: Call) -> Iterator[None]:
    """A nested model of Keras 2.2 bypasses its layers' `__call__`, but opens their scopes."""
    yield
    caller = next(f for f in frames.outwards() if not frames.is_ours(f.f_code))
    variable = {"__call__": "self", "run_internal_graph": "layer"}.get(caller.f_code.co_name)
    layer = caller.f_locals.get(variable) if variable else None
    if hasattr(layer, "add_weight") and getattr(layer, "name", None) == call.argument(0, "name"):
        call.result = _entering(call.result, layer)


def _on_optimizer(call: Call) -> Iterator[None]:
    """Hooks a method that runs inside the optimizer's scope."""
    if not runtime.executing_eagerly():
        scope = runtime.default_graph().get_name_scope()
        if scope and scope not in _optimizer_scopes and len(_optimizer_scopes) < _MOST_SCOPES:
            _optimizer_scopes.append(scope)
            _edited()
    yield


def _install_keras2_scopes(module: Any) -> None:
    backend = module.K
    backend.name_scope = observed(
        partial(backend.name_scope), _on_keras2_name_scope, "keras.backend.name_scope"
    )


def _layer(method: str, scope_of: Callable[[Any, Any], str]) -> Installer:
    return lambda module: observe(module, method, partial(_on_layer, scope_of))


def _optimizer(method: str) -> Installer:
    return lambda module: observe(module, method, _on_optimizer)


INSTALLERS: list[tuple[str, Installer]] = [
    ("keras.src.ops.operation", _layer("Operation.__call__", _current_scope)),
    ("keras.src.optimizers.base_optimizer", _optimizer("BaseOptimizer._backend_apply_gradients")),
    ("tf_keras.src.engine.base_layer", _layer("Layer.__call__", _coming_scope)),
    ("tf_keras.src.engine.base_layer_v1", _layer("Layer.__call__", _coming_scope)),
    ("tf_keras.src.optimizers.optimizer", _optimizer("Optimizer._internal_apply_gradients")),
    ("tf_keras.src.optimizers.legacy.optimizer_v2", _optimizer("OptimizerV2._prepare")),
    ("tensorflow.python.keras.engine.base_layer", _layer("Layer.__call__", _coming_scope)),
    ("tensorflow.python.keras.optimizer_v2.optimizer_v2", _optimizer("OptimizerV2._prepare")),
    ("keras.engine.base_layer", _install_keras2_scopes),
]
