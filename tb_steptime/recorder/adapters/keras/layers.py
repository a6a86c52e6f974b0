"""Which name scope belongs to which layer, and which to an optimizer.

Names alone are ambiguous: `dense_1` may be a layer, or the second call of `dense`. So the scope is
noted while the layer is being called. A graph outlives a recording, and so do these notes.
"""

from __future__ import annotations

import threading
import weakref
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Hashable, Iterator

from ... import kit
from . import recurrent, tensors
from .homes import KERAS_2, KERAS_3, use_backend_of

HOOKS = kit.Hooks("Keras' layers", "layers")


_MOST_LAYERS = 10_000
_MOST_SCOPES = 256  # of one layer
_NS_FOR_EACH_ROW = 100_000_000  # per layer: the wait before a barely changed list is rewritten


class _Layer:
    def __init__(self, layer: Any) -> None:
        self.name, self.class_name = str(layer.name), type(layer).__name__
        self.parent: _Layer | None = None  # the first layer to call it
        self.number = len(_layers)
        self.is_listed = len(_layers) < _MOST_LAYERS
        self.holds_cell = recurrent.is_standard(layer)
        self.cell: _Layer | None = None  # set if it calls its cell as a layer, with its own row
        self.scopes: list[str] = []
        self.variables: dict[str, list[int | None]] | None = None
        self.sizes: dict[Hashable, int] = {}  # of the variables that it has claimed

    def describe(self, output: kit.Record) -> kit.Record:
        mine = (size for key, size in self.sizes.items() if kit.owners.holders.get(key) is self)
        return {"path": self.path, "class": self.class_name, "parameters": sum(mine), **output}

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


class Reporter(kit.Notes):
    """Writes the full list of layers; rarely if it is long, since a script may add one per step."""

    _written = _time = 0

    def report(self, log: kit.Journal, final: bool) -> None:
        edits, now = _edits - self._written, kit.clock.now()
        is_due = edits > len(_layers) / 2 or now - self._time > len(_layers) * _NS_FOR_EACH_ROW
        if not edits or not (final or is_due):
            return
        self._written, self._time = self._written + edits, now
        by_path: dict[str, dict[str, Any]] = {}
        for layer in _layers.copy():
            path = layer.path
            row = by_path.setdefault(
                path, {"path": path, "class": layer.class_name, "scopes": [], "variables": {}}
            )
            row["scopes"] += [scope for scope in layer.scopes if scope not in row["scopes"]]
            row["variables"].update(layer.variables or {})
        log.write("layers", layers=[*by_path.values()], optimizer_scopes=_optimizer_scopes.copy())


def alive() -> list[tuple[Any, str]]:
    """The layers that have been called, with their paths."""
    return [(layer, noted.path) for layer, noted in list(_by_layer.items())]


def _edited(layer: _Layer | None = None) -> None:
    global _edits
    _edits += layer is None or layer.is_listed


def note_optimizer(scope: str) -> None:
    if scope and scope not in _optimizer_scopes and len(_optimizer_scopes) < _MOST_SCOPES:
        _optimizer_scopes.append(scope)
        _edited()


@contextmanager
def _inside(layer: Any, scope: str | None) -> Iterator[_Layer]:
    noted, stack = _by_layer.get(layer), _calls.stack
    if noted is None:
        noted = _by_layer[layer] = _Layer(layer)
        if noted.is_listed:
            _layers.append(noted)
        else:
            text = f"layers after the first {_MOST_LAYERS:,} are named by their scopes"
            kit.cannot_record("layers", text, aloud=False)
    if noted.parent is None and stack and noted not in stack[-1].lineage():
        noted.parent = stack[-1]
        _edited(noted)
    if scope and scope not in noted.scopes and len(noted.scopes) < _MOST_SCOPES:
        noted.scopes.append(scope)
        _edited(noted)
    if stack and stack[-1].holds_cell:
        stack[-1].cell = noted
    stack.append(noted)
    try:
        yield noted
    finally:
        stack.pop()
    if noted.variables is None and getattr(layer, "built", True):
        noted.variables = tensors.own_shapes(layer)
        _edited(noted)
        if noted.is_listed:
            _claim_variables(layer, noted)


def _claim_variables(layer: Any, noted: _Layer) -> None:
    """Assigns to a layer its own variables, and those of sublayers that it uses without calling."""
    key_of, holders = kit.backend().layers.variable_key, kit.owners.holders
    own = set(map(key_of, tensors.own_variables(layer)))
    with kit.guarded(ValueError, AttributeError):  # a model that is not built
        for variable in layer.weights:
            key = key_of(variable)
            if key in own or key not in holders or (noted.holds_cell and not noted.cell):
                holders[key], noted.sizes[key] = noted, tensors.size(variable)


def _note_output(layer: Any, call: kit.Call) -> None:
    notes, noted = kit.backend().layers.notes(), _by_layer.get(layer)
    if notes is not None and noted is not None and noted.is_listed and notes.is_new(noted):
        notes.layers.append(partial(noted.describe, tensors.describe(call.result)))


def _owned(call: kit.Call, noted: _Layer, scope: str) -> kit.Running:
    layer, outer = call.args[0], kit.current_owner()
    phase = outer.phase if outer else kit.FORWARD  # a backward pass may call it again
    is_counted = noted.holds_cell or bool(outer and outer.is_counted)
    with kit.owning(kit.Owner(noted.path, phase, scope, is_counted)):
        yield
    _note_output(layer, call)
    if noted.holds_cell and phase == kit.FORWARD:
        recurrent.note(call, (noted.cell or noted).path)


def _on_recurrent_function(call: kit.Call) -> kit.Running:
    """Keras 2 runs an LSTM or a GRU as a separate function, whose ops have no layer scope.

    This adds a scope whose name sorts like the loop's original name, so that the order of terms in
    sums does not change.
    """
    recorder, graphs = kit.current(), kit.backend().graphs
    if _calls.stack and not graphs.is_eager() and not (recorder and recorder.state.open_save()):
        noted = _calls.stack[-1]
        scope = f"while_of_layer_{noted.number}"
        if scope not in noted.scopes:
            noted.scopes.append(scope)
            _edited(noted)
        with graphs.scope(scope):
            yield


def _is_symbolic(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return any(map(_is_symbolic, value))
    return type(value).__name__.endswith("KerasTensor")


def _on_layer(call: kit.Call) -> kit.Running:
    if not _calls.stack:
        use_backend_of(call.args[0])
    layer, recorder, backend = call.args[0], kit.current(), kit.backend()
    # Keras 3's plain operations aren't layers; `tf.layers` are well named by their scopes.
    if not hasattr(layer, "add_weight") or hasattr(layer, "_keras_style"):
        return
    if not backend.graphs.is_eager():
        saving = recorder is not None and recorder.state.open_save()
        finds_shapes = "scratch_graph" in (backend.graphs.name() or "")
        # Keras 3 has opened the layer's scope by now, and `tf.keras` is about to.
        entering = "" if hasattr(layer, "symbolic_call") else _scope_name(layer)
        if entering is None:  # Keras 2.2, whose scopes have a hook of their own
            yield
            _note_output(layer, call)
        elif not saving and not finds_shapes:
            scope = backend.graphs.name_scope(entering)
            with _inside(layer, scope) as noted:
                yield from _owned(call, noted, scope)
        return
    if recorder is None or (not _calls.stack and _is_symbolic((call.args[1:], call.kwargs))):
        return
    is_model = not _calls.stack and hasattr(layer, "fit")
    step = recorder.steps.step("predict", str(layer.name)) if is_model else nullcontext()
    with step, _inside(layer, None) as noted:
        if backend.profiler.is_in_use():
            if is_model:
                _note_batch(call)
            yield from _owned(call, noted, "")
        else:
            yield


def _note_batch(call: kit.Call) -> None:
    step = kit.traced_step()
    if step is not None and step.contents.batch_size is None:
        shape = tensors.describe(call.argument(1, "inputs")).get("output_shape")
        step.contents.batch_size = shape[0] if shape else None


def _scope_name(layer: Any) -> str | None:
    return str(layer._name_scope()) if hasattr(layer, "_name_scope") else None


@contextmanager
def _entering(scope: Any, layer: Any) -> Iterator[str]:
    with scope as name, _inside(layer, name.rstrip("/")):
        yield name


def _on_keras2_name_scope(call: kit.Call) -> kit.Running:
    """A nested model of Keras 2.2 bypasses its layers' `__call__`, but opens their scopes."""
    yield
    caller = next(f for f in kit.frames.outwards() if not kit.frames.is_ours(f.f_code))
    variable = {"__call__": "self", "run_internal_graph": "layer"}.get(caller.f_code.co_name)
    layer = caller.f_locals.get(variable) if variable else None
    if hasattr(layer, "add_weight") and getattr(layer, "name", None) == call.argument(0, "name"):
        call.result = _entering(call.result, layer)


def _install_keras2_scopes(module: Any) -> None:
    if hasattr(module, "K") and not hasattr(module.Layer, "_name_scope"):
        module.K.name_scope = HOOKS.wrap(partial(module.K.name_scope), _on_keras2_name_scope)


HOOKS.on_import("keras.engine.base_layer", _install_keras2_scopes)
HOOKS.add(
    _on_layer,
    f"{KERAS_3}.ops.operation:Operation.__call__",
    f"{KERAS_2}.engine.base_layer(_v1|):Layer.__call__",
)
HOOKS.optional(_on_recurrent_function, recurrent.FUNCTIONS)
