"""Steps of a loop: the outermost calls of the functions that `jit` or `pmap` has compiled.

A compiled function is a C++ object that cannot be hooked, so the user gets a proxy. If one function
computes the gradients and another applies the update, both calls count as one step.
"""

from __future__ import annotations

import operator
import sys
import weakref
from functools import partial
from types import MethodType
from typing import Any

from ... import kit
from . import compiles, graphs, trial
from .backend import GRAPHS

HOOKS = kit.Hooks("calls of a compiled function", "steps", on_failure=kit.drop_step_in_parts)

_NNX = "flax.nnx.transforms.compilation"
_MOST_VARIANTS = 16

_ahead: weakref.WeakKeyDictionary[Any, _Function] = weakref.WeakKeyDictionary()


class Updates(kit.Notes):
    are_apart = False
    """Whether updates run apart from the gradient function. Code between them is in the step."""


class _Function:
    """What is known of one compiled function."""

    def __init__(self, compiled: Any, name: str, is_users: bool) -> None:
        self.compiled, self.name, self.is_users = compiled, name, is_users
        self.graph: graphs.Graph | None = None
        self.ran: graphs.Graph | None = None  # the graph of its latest call
        self.variants: dict[object, graphs.Graph] = {}  # by the values of its static arguments
        self.is_mixed = False  # whether the static arguments decide if it trains
        self.varies = False  # whether its calls give it batches of different sizes
        self.program = 0, 0  # (the recorder's id, the program number in that recorder)

    def _static(self, call: kit.Call) -> object:
        info = getattr(self.compiled, "_jit_info", None)
        if info is None:
            return None
        values = [call.args[at] for at in info.static_argnums if at < len(call.args)]
        values += [call.kwargs[name] for name in info.static_argnames if name in call.kwargs]
        return tuple(value for value in values if isinstance(value, (bool, str)))

    def graph_for(self, call: kit.Call) -> graphs.Graph | None:
        return self.variants.get(self._static(call), self.graph) if self.is_mixed else self.graph

    def traced(self, call: kit.Call, graph: graphs.Graph) -> None:
        self.is_mixed |= self.graph is not None and self.graph.kind != graph.kind
        self.varies |= self.graph is not None and self.graph.inputs != graph.inputs
        self.graph = graph
        if len(self.variants) < _MOST_VARIANTS:
            self.variants[self._static(call)] = graph

    def look_up(self, call: kit.Call) -> graphs.Graph | None:
        """Looks up the graph for this call's exact shapes in JAX's own cache, which is slow."""
        compiled, pjit = self.compiled, sys.modules["jax._src.pjit"]
        if not hasattr(compiled, "_jit_info"):
            return self.graph
        with kit.guarded():  # the call has just consumed its donated arguments
            traced = pjit._infer_params(compiled._fun, compiled._jit_info, call.args, call.kwargs)
            return graphs.by_jaxpr.get(traced[0].params["jaxpr"])
        return self.graph


class _Compiled:
    """A proxy for a compiled function. It hooks calls and forwards everything else."""

    __slots__ = ("__dict__", "__weakref__", "_steptime_call", "_steptime_function")

    def __init__(self, function: _Function) -> None:
        self._steptime_function = function
        compiled = trial.watched(function.compiled, function.name)
        self._steptime_call = HOOKS.wrap_call(compiled, partial(_on_call, function))
        self.__dict__ = function.compiled.__dict__

    def _call_compiled(*args: Any, **kwargs: Any) -> Any:
        return args[0]._steptime_call(*args[1:], **kwargs)

    __call__ = _call_compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_steptime_function").compiled, name)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return repr(self._steptime_function.compiled)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickles as the original function, so that the pickle loads without the recorder."""
        return operator.getitem, ((self._steptime_function.compiled,), 0)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._steptime_function.compiled)


def _on_call(function: _Function, call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    if not GRAPHS.is_eager():
        return None
    graph = function.graph_for(call)
    step = _begin(recorder, function, graph) if recorder.state.is_free() else None
    return _run(recorder, function, call, graph, step)


def _begin(
    recorder: kit.Recorder, function: _Function, graph: graphs.Graph | None
) -> kit.Step | None:
    kind = graph.kind if graph else "other"
    if kind == "update":
        step = kit.step_in_parts()
        if step is not None:
            step.resume()
            recorder.notes(Updates).are_apart = True
        return step
    if kind == "train":
        kit.use_backend("jax")
    return (
        recorder.steps.begin(kind, function.name) if function.is_users or kind == "train" else None
    )


def _end(
    recorder: kit.Recorder, function: _Function, graph: graphs.Graph | None, step: kit.Step
) -> None:
    if graph is None or graph.kind == "update":
        step.end()
        return
    step.kind = graph.kind
    if graph.kind != "train":
        step.end()
        return
    kit.use_backend("jax")
    if function.program[0] != id(recorder):
        function.program = id(recorder), recorder.programs.number(function)
    step.runs(function.program[1])
    if graph.updates or "optax" not in sys.modules:
        step.end()
    elif recorder.notes(Updates).are_apart:
        step.enter_part()
        step.leave_part()
    else:
        step.rest()


def _run(
    recorder: kit.Recorder,
    function: _Function,
    call: kit.Call,
    graph: graphs.Graph | None,
    step: kit.Step | None,
) -> kit.Running:
    traced = kit.traced_step()
    exact = function.look_up(call) if graph is not None and traced is not None else None
    if traced is not None and exact is not None:
        traced.contents.graphs.append(exact.notes)
        traced.contents.products.update(exact.products)
        held = traced.contents.holdings, exact.holdings  # a step may call several functions
        traced.contents.holdings = max(held, key=lambda rows: sum(row[2] for row in rows))
        function.varies |= graph is not None and exact.inputs != graph.inputs
    progress, before = compiles.progress, compiles.progress.graph
    try:
        yield
    finally:
        if call.error is not None and step is not None:
            step.discard()
    if progress.graph is not before or graph is None:
        found = progress.graph if progress.graph is not before else function.look_up(call)
        graph = found or graph
        if graph is not None:
            function.traced(call, graph)
    function.ran = graph
    known, current = exact if function.varies else graph, step or recorder.state.open_step()
    if known is not None and current is not None and known.kind == current.kind:
        current.inputs = known.inputs
    if step is not None:
        _end(recorder, function, graph, step)


def _on_jit(call: kit.Call) -> kit.Running:
    yield
    source = call.argument(0, "fun")
    if not hasattr(call.result, "lower") or graphs.being_traced() is not None:
        return
    files = (
        kit.frames.source(frame.f_code.co_filename)
        for frame in kit.frames.outwards()
        if not kit.frames.is_ours(frame.f_code)
    )
    outside = (one for one in files if not one.is_plumbing and one.file != "jax/_src/api.py")
    caller = next(outside, None)
    code = kit.frames.code_of(source)
    is_users = code is not None and kit.frames.is_user_code(code)
    if caller is None or (caller.file.startswith(("jax/", "optax/")) and not is_users):
        return
    name = str(getattr(source, "__name__", "function"))
    call.result = _Compiled(_Function(call.result, name, is_users or caller.is_user_code))


def _on_nnx_call(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    """NNX splits the model before the call and merges it afterwards.

    Both count as part of the step.
    """
    inner = call.args[0].jitted_fn
    if type(inner) is not _Compiled:
        return
    if not recorder.state.is_free() or not GRAPHS.is_eager():
        return
    function = inner._steptime_function
    step = _begin(recorder, function, function.graph)
    if step is None:
        return
    try:
        yield
    finally:
        if call.error is not None:
            step.discard()
    _end(recorder, function, function.ran, step)


def _on_compiled_ahead(call: kit.Call) -> kit.Running:
    """Hooks `lower(...).compile()`, which returns an object with a Python `__call__`."""
    yield
    graph = compiles.progress.graph
    if graph is not None:
        function = _ahead[call.result] = _Function(None, graph.name, True)
        function.graph = graph


def _on_call_ahead(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    function = _ahead.get(call.args[0])
    return None if function is None else _on_call(function, call, recorder)


HOOKS.add(_on_jit, "jax._src.pjit:make_jit")
HOOKS.optional(_on_jit, "jax._src.(pmap|api):pmap")
HOOKS.add(_on_compiled_ahead, "jax._src.stages:Lowered.compile")
HOOKS.add(_on_call_ahead, "jax._src.stages:Compiled.__call__")
HOOKS.optional(_on_nnx_call, f"{_NNX}:(Simple|)JitWrapped.__call__")
