"""Records each trace and compile of a function, and which argument caused it."""

from __future__ import annotations

import inspect
import threading
import weakref
from contextlib import nullcontext
from typing import Any

from ... import kit
from ...kit import Argument
from . import graphs
from .backend import GRAPHS

HOOKS = kit.Hooks("JAX's compiles", "steps")

_EAGER = "an op outside of jit"
_SAME_CALL_NS = 100_000_000  # between the end of tracing and the start of lowering

_traced: weakref.WeakSet[Any] = weakref.WeakSet()  # functions


class _Progress(threading.local):
    traced: tuple[int, int, kit.Record] | None = None  # (start, end, facts), until compiled
    graph: graphs.Graph | None = None  # the latest


progress = _Progress()


def _is_jaxs_own(code: Any) -> bool:
    return code is None or kit.frames.source(code.co_filename).file.startswith(("jax/", "optax/"))


def _signature(call: kit.Call) -> kit.compiles.Signature:
    function, info, _, _, _, args, kwargs = call.args
    traced = call.result
    avals = traced.in_avals[len(traced.in_avals) - len(traced.arg_names) :]
    signature = {
        str(name): Argument("", str(aval.dtype) + " (weak)" * aval.weak_type, str(aval.shape))
        for name, aval in zip(traced.arg_names, avals)
        if hasattr(aval, "weak_type")
    }
    names: list[str] = []
    with kit.guarded(TypeError, ValueError):
        names = list(inspect.signature(function).parameters)
    static = {
        names[at] if at < len(names) else f"args[{at}]": args[at]
        for at in info.static_argnums
        if at < len(args)
    }
    static.update({name: kwargs[name] for name in info.static_argnames if name in kwargs})
    signature.update({name: Argument(_shown(value)) for name, value in static.items()})
    return signature


def _shown(value: object) -> str:
    if value is None or isinstance(value, (bool, int, float, str, tuple)):
        return repr(value)[:200]
    return f"{type(value).__name__} #{hash(value) & 0xFFFFFF:x}"


def _facts(recorder: kit.Recorder, name: str, call: kit.Call) -> kit.Record:
    function, signature = call.args[0], _signature(call)
    code, is_new = kit.frames.code_of(function), function not in _traced
    if _is_jaxs_own(code):
        source = name, kit.frames.where()
        return kit.compiles.describe(recorder, _EAGER, None, False, signature, source)
    _traced.add(function)
    return kit.compiles.describe(recorder, name, code, is_new, signature)


def _on_trace(call: kit.Call) -> kit.Running:
    if graphs.being_traced() is not None:
        return
    recorder, name = kit.current(), str(getattr(call.args[0], "__name__", "function"))
    start, is_outermost = kit.clock.now(), GRAPHS.is_eager()
    timing = kit.compiles.timed(recorder) if recorder else nullcontext()
    with timing as is_recorded, graphs.tracing(name) as graph:
        yield
    jaxpr = call.result.params["jaxpr"]
    if jaxpr not in graphs.by_jaxpr:  # a cached jaxpr comes without any layer calls
        graph.read(jaxpr)
        graphs.by_jaxpr[jaxpr] = graph
    if not is_outermost:  # lowering a loop traces ops too
        return
    progress.graph = graphs.by_jaxpr[jaxpr]
    if recorder is not None and is_recorded is not None:
        _note(recorder)
        progress.traced = start, kit.clock.now(), _facts(recorder, name, call)


def _note(recorder: kit.Recorder, end: int | None = None) -> None:
    traced, progress.traced = progress.traced, None
    if traced is not None:
        start, traced_by, facts = traced
        recorder.log.write("compile", start=start, duration_ns=(end or traced_by) - start, **facts)


def _on_lowering(call: kit.Call, recorder: kit.Recorder) -> None:
    """A function that is already traced is recompiled if its arguments' placement changes."""
    now = kit.clock.now()
    if recorder.state.open_save():
        return
    if progress.traced is not None and now - progress.traced[1] > _SAME_CALL_NS:
        _note(recorder)
    if progress.traced is None:
        progress.traced = now, now, {"function": "a traced function", "where": kit.frames.where()}


def _on_compile(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    with kit.compiles.timed(recorder):
        yield
    if progress.traced is not None and progress.graph is not None:
        with kit.guarded():  # not every backend has one
            progress.graph.note_plan(call.result.get_compiled_memory_stats())
    _note(recorder, kit.clock.now())


HOOKS.add(_on_trace, "jax._src.pjit:_trace_for_jit")
HOOKS.add(_on_lowering, "jax._src.interpreters.mlir:lower_jaxpr_to_module")
HOOKS.add(_on_compile, "jax._src.compiler:compile_or_get_cached")
