"""Flax's layers, as a function is traced: their classes, parameters and outputs.

Linen puts each layer's name into its ops' scopes. NNX does not, so we do.
"""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager
from typing import Any, Iterator

from ... import kit
from . import graphs
from .backend import GRAPHS, LAYERS

HOOKS = kit.Hooks("Flax's layers", "layers")

_NNX = "flax.nnx.module"


class _Calls(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Any, str]] = []
        self.paths: dict[int, str] = {}  # by id: NNX modules inside the outermost one


_calls = _Calls()


def _is_tracing() -> bool:
    return graphs.being_traced() is not None


def _size(values: Any) -> int:
    leaves = GRAPHS.jax.tree.leaves(values)
    return sum(int(leaf.size) for leaf in leaves if hasattr(leaf, "shape"))


@contextmanager
def _inside(module: Any, path: str) -> Iterator[None]:
    _calls.stack.append((module, path))
    try:
        yield
    finally:
        _calls.stack.pop()


def _note(module: Any, path: str, parameters: Any, result: Any) -> None:
    notes = LAYERS.notes()
    if notes is not None and notes.is_new(path):
        facts = {"path": path, "class": type(module).__name__, "parameters": _size(parameters)}
        for leaf in [one for one in GRAPHS.jax.tree.leaves(result) if hasattr(one, "shape")][:1]:
            facts.update(output_shape=list(map(int, leaf.shape)), dtype=str(leaf.dtype))
        notes.layers.append(facts.copy)


def _on_linen_method(call: kit.Call) -> kit.Running:
    module, method, stack = call.args[0], call.args[1], _calls.stack
    if module.scope is None or getattr(method, "__name__", "") == "setup":
        return
    graph = graphs.being_traced()
    if graph is not None and module.is_initializing():
        graph.initializes = True
    name = str(module.name or type(module).__name__)
    outer = stack[-1][1] if stack else ""
    if outer.rpartition("/")[2] == name:  # another method of the same module
        return
    path = f"{outer}/{name}" if outer else name
    with _inside(module, path):
        yield
    own = module.scope.variables().get("params", {})
    _note(module, path, [one for one in own.values() if not hasattr(one, "items")], call.result)


def _on_nnx_call(call: kit.Call) -> kit.Running:
    module, stack, nnx = call.args[0], _calls.stack, sys.modules["flax.nnx"]
    if stack and stack[-1][0] is module:  # a call to the base class's `__call__`
        return
    if not stack or id(module) not in _calls.paths:
        # A transform inside the model, such as `remat` or `scan`, calls a copy of its layers.
        root = f"{stack[-1][1]}/" if stack else ""
        _calls.paths = _calls.paths if stack else {}
        for keys, inner in nnx.iter_modules(module):
            parts = (root + type(module).__name__, *map(str, keys))
            _calls.paths.setdefault(id(inner), "/".join(parts))
    path = _calls.paths[id(module)]
    outer = f"{stack[-1][1]}/" if stack else ""
    if not path.startswith(outer):  # a shared module
        path = outer + path.rpartition("/")[2]
    with _inside(module, path), GRAPHS.jax.named_scope(path[len(outer) :]):
        yield
    own = [one for one in vars(module).values() if isinstance(one, nnx.Param)]
    _note(module, path, own, call.result)


def _watch(kind: Any) -> None:
    method = vars(kind).get("__call__")
    if callable(method) and hasattr(method, "__code__"):
        kind.__call__ = HOOKS.wrap(method, _on_nnx_call, _is_tracing)


def _install_nnx(module: Any) -> None:
    """Each module class defines its own `__call__`, so each class is hooked when it is defined."""
    base = module.Module
    original = vars(base).get("__init_subclass__")

    def init_subclass(kind: Any, **options: Any) -> None:
        if original is None:
            super(base, kind).__init_subclass__(**options)
        else:
            original.__get__(None, kind)(**options)
        try:
            _watch(kind)
        except Exception as error:
            kit.let_through(error)
            HOOKS.blow(error)

    hook: Any = init_subclass
    base.__init_subclass__ = classmethod(hook)
    made = base.__subclasses__()
    for kind in made:
        made += [one for one in kind.__subclasses__() if one not in made]
        _watch(kind)


HOOKS.optional(
    _on_linen_method, "flax.linen.module:Module._call_wrapped_method", only_if=_is_tracing
)
HOOKS.on_import(_NNX, _install_nnx)
