"""Records each trace and compile of a function, and which argument caused it."""

from __future__ import annotations

import inspect
import threading
import weakref
from contextlib import nullcontext
from typing import Any, Dict, Iterator, NamedTuple, Tuple

from ... import core
from . import graphs
from .backend import BACKEND

HOOKS = core.Hooks("JAX's compiles", "steps")

_EAGER = "an op outside of jit"
_MOST_FUNCTIONS = 2000
_MOST_CHANGES = 8
_SAME_CALL_NS = 100_000_000  # between the end of tracing and the start of lowering

_Signature = Dict[str, Tuple[str, str, str]]
"""Each argument's value, dtype and shape, as text, so that the user's data is not kept alive."""


class _Last(NamedTuple):
    traces: int
    signature: _Signature
    function: weakref.ref[Any] | None


class _Compiles(core.Notes):
    def __init__(self) -> None:
        self.last: dict[object, _Last] = {}  # by source function


class _Progress(threading.local):
    traced: tuple[int, int, core.Record] | None = None  # (start, end, facts), until compiled
    graph: graphs.Graph | None = None  # the latest


progress = _Progress()


def _is_jaxs_own(code: Any) -> bool:
    return code is None or core.frames.source(code.co_filename).file.startswith(("jax/", "optax/"))


def _signature(call: core.Call) -> _Signature:
    function, info, _, _, _, args, kwargs = call.args
    traced = call.result
    avals = traced.in_avals[len(traced.in_avals) - len(traced.arg_names) :]
    signature = {
        str(name): ("", str(aval.dtype) + " (weak)" * aval.weak_type, str(list(aval.shape)))
        for name, aval in zip(traced.arg_names, avals)
        if hasattr(aval, "weak_type")
    }
    names: list[str] = []
    with core.guarded(TypeError, ValueError):
        names = list(inspect.signature(function).parameters)
    static = {
        names[at] if at < len(names) else f"args[{at}]": args[at]
        for at in info.static_argnums
        if at < len(args)
    }
    static.update({name: kwargs[name] for name in info.static_argnames if name in kwargs})
    signature.update({name: (_shown(value), "", "") for name, value in static.items()})
    return signature


def _shown(value: object) -> str:
    if value is None or isinstance(value, (bool, int, float, str, tuple)):
        return repr(value)[:200]
    return f"{type(value).__name__} #{hash(value) & 0xFFFFFF:x}"


def _changes(before: _Signature, after: _Signature) -> Iterator[dict[str, str]]:
    for name in {**after, **before}:
        was, now = before.get(name, ("absent", "", "")), after.get(name, ("absent", "", ""))
        if was != now:
            how = next(how for how, a, b in zip(("value", "dtype", "shape"), was, now) if a != b)
            how = how if name in before and name in after else "shape"
            yield {"argument": name, "was": "".join(was), "now": "".join(now), "how": how}


def _facts(recorder: core.Recorder, name: str, call: core.Call) -> core.Record:
    function, step = call.args[0], recorder.open_step()
    code, where = core.frames.code_of(function), core.frames.where()
    is_op = _is_jaxs_own(code)
    # Keras trains, evaluates and predicts through a few source functions, for every model.
    is_shared = code is not None and not core.frames.is_user_code(code)
    shared = (step.name, recorder.fit_program) if step and is_shared else None
    source = (name, where) if is_op else (code, name, shared)
    last, signature = recorder.notes(_Compiles).last, _signature(call)
    before = last.get(source, _Last(0, signature, None))
    if before.traces or len(last) < _MOST_FUNCTIONS:
        last[source] = _Last(before.traces + 1, signature, weakref.ref(function))
    is_new = before.function is not None and before.function() is not function
    return {
        "function": _EAGER if is_op else name,
        "where": where,
        "defined": None if is_op else core.frames.definition(code),
        "count": before.traces + 1,
        "fresh": is_new and not is_op,
        "changed": list(_changes(before.signature, signature))[:_MOST_CHANGES],
    }


def _on_trace(call: core.Call) -> core.Running:
    if graphs.being_traced() is not None:
        return
    recorder, name = core.current(), str(getattr(call.args[0], "__name__", "function"))
    start, is_outermost = core.clock.now(), BACKEND.is_eager()
    timing = recorder.compiling() if recorder else nullcontext()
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
        progress.traced = start, core.clock.now(), _facts(recorder, name, call)


def _note(recorder: core.Recorder, end: int | None = None) -> None:
    traced, progress.traced = progress.traced, None
    if traced is not None:
        start = traced[0]
        recorder.note("compile", start=start, duration_ns=(end or traced[1]) - start, **traced[2])


def _on_lowering(call: core.Call) -> None:
    """A function that is already traced is recompiled if its arguments' placement changes."""
    recorder, now = core.current(), core.clock.now()
    if recorder is None or recorder.open_save():
        return
    if progress.traced is not None and now - progress.traced[1] > _SAME_CALL_NS:
        _note(recorder)
    if progress.traced is None:
        progress.traced = now, now, {"function": "a traced function", "where": core.frames.where()}


def _on_compile(call: core.Call) -> core.Running:
    recorder = core.current()
    if recorder is not None:
        with recorder.compiling():
            yield
        _note(recorder, core.clock.now())


HOOKS.add(_on_trace, "jax._src.pjit:_trace_for_jit")
HOOKS.add(_on_lowering, "jax._src.interpreters.mlir:lower_jaxpr_to_module")
HOOKS.add(_on_compile, "jax._src.compiler:compile_or_get_cached")
