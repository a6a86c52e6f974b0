"""The hooks on a model's call, on the backward pass and on an optimizer's step.

No hooks are registered on modules. The patched `Module.__call__` checks a single flag, which is off
inside the outermost call of an untraced step and throughout a routine step (see `steps`). So a
layer's call has little overhead.
"""

from __future__ import annotations

import functools
import sys
import weakref
from contextlib import nullcontext
from typing import Any, Callable

from ... import core
from . import compiles, histories, layers, steps, updates
from .profiler import KINETO
from .steps import Loop


def _drop_step() -> None:
    global _is_open
    _is_open, recorder = not HOOKS.blown, core.current()
    if recorder is not None and recorder.is_training_thread():
        loop = recorder.notes(Loop)
        loop.depth = loop.updates = loop.closures = 0
        loop.in_backward, loop.routine = False, None
        loop.drop()


HOOKS = core.Hooks("PyTorch's steps", "steps", on_failure=_drop_step)

_PLAIN_CALL = ("_compiled_call_impl", "_call_impl")

_WITHOUT_DATA = ("KerasTensor", "Proxy", "FakeTensor")

_is_open = True
_has_grad: Callable[[], bool] = bool
_is_tracing: Callable[[], object] = bool  # under `torch.jit.trace`, reading a shape adds an op
_models: dict[int, tuple[weakref.ref[Any], bool]] = {}


class Gate(core.Notes):
    """Resets the flag for a new recording: one that ended inside a step leaves the flag off."""

    def __init__(self) -> None:
        global _is_open
        _is_open = not HOOKS.blown


def stop_watching() -> None:
    global _is_open
    _is_open = False


def _is_model(module: Any) -> bool:
    """Whether a module has parameters, which a loss, a metric or a transform does not."""
    known = _models.get(id(module))
    if known is None or known[0]() is not module:
        key = id(module)
        forget = weakref.ref(module, lambda _: _models.pop(key, None))
        known = _models[key] = forget, next(module.parameters(), None) is not None
    return known[1]


def _has_data(call: core.Call) -> bool:
    """False for shape inference and export, which call a model on tensors that have no data."""
    first = call.args[1] if len(call.args) > 1 else None
    return (
        type(first).__name__ not in _WITHOUT_DATA and getattr(first, "is_meta", False) is not True
    )


def _on_call(call: core.Call) -> core.Running | None:
    recorder, module = core.current(), call.args[0]
    if recorder is None or compiles.is_under_way or _is_tracing():
        return None
    loop = recorder.notes(Loop)
    if id(module) == loop.opener and _has_grad() and _has_data(call):
        step = loop.begin_routine(recorder)
        if step is not None:
            return _routine_call(loop, step, call)
    if loop.depth or loop.in_backward or not recorder.is_training_thread():
        watcher = layers.watcher
        return _inner(watcher, call, module) if watcher and not recorder.is_fetching else None
    if recorder.is_fetching:
        return None
    if _is_model(module) and _has_data(call):
        loop.before_model(recorder, id(module), type(module).__name__, _has_grad(), module.training)
    else:
        loop.before_other_module(recorder)
    return _outermost(recorder, loop, call, module)


def _routine_call(loop: Loop, step: core.Step, call: core.Call) -> core.Running:
    global _is_open
    _is_open = False
    step.on_close(functools.partial(_leave_routine, loop))
    try:
        yield
    finally:
        if call.error is not None:
            loop.drop()


def _leave_routine(loop: Loop) -> None:
    global _is_open
    _is_open, loop.routine = not HOOKS.blown, None


def _on_compiled_function(function: Any, call: core.Call) -> core.Running | None:
    recorder = core.current()
    if recorder is None or compiles.is_under_way or recorder.is_fetching:
        return None
    loop = recorder.notes(Loop)
    if loop.routine or loop.depth or loop.in_backward or loop.updates > loop.closures:
        return None
    if not recorder.is_training_thread():
        return None
    loop.before_model(recorder, id(function), layers.name_of(function), _has_grad(), True)
    return _outermost(recorder, loop, call, function)


def _outermost(recorder: core.Recorder, loop: Loop, call: core.Call, model: Any) -> core.Running:
    global _is_open
    watcher = layers.watch(recorder, model)
    loop.depth, _is_open = 1, watcher is not None
    try:
        if watcher is None:
            yield
        else:
            yield from _inner(watcher, call, model)
    finally:
        loop.depth, _is_open = 0, not HOOKS.blown
        if call.error is not None and not loop.updates:
            loop.drop()
    loop.after_call()


def _inner(watcher: layers.Watcher, call: core.Call, model: Any) -> core.Running:
    with watcher.calling(model, call):
        yield


def _on_backward(call: core.Call) -> core.Running | None:
    recorder = core.current()
    if recorder is None or compiles.is_under_way or recorder.is_fetching:
        return None
    loop = recorder.notes(Loop)
    if loop.in_backward or (loop.depth and not recorder.is_training_thread()):
        return None
    recorder.notes(histories.Graphs).before_backward(recorder, call)
    return None if loop.is_routine_backward() else _backward(recorder, loop, call)


def _backward(recorder: core.Recorder, loop: Loop, call: core.Call) -> core.Running:
    global _is_open
    core.use_backend("torch")
    loop.before_backward(recorder)
    was_open, _is_open, loop.in_backward = _is_open, layers.watcher is not None, True
    try:
        yield
    finally:
        _is_open, loop.in_backward = was_open, False
        if call.error is not None:
            loop.drop()
    loop.after_call()


def _on_update(call: core.Call) -> core.Running | None:
    recorder = core.current()
    if recorder is None or compiles.is_under_way:
        return None
    loop = recorder.notes(Loop)
    if loop.in_backward or not recorder.is_training_thread():
        return None
    if loop.is_routine_update(call.args[0]):
        return _routine_update(loop, call)
    if loop.routine and not loop.updates:
        _leave_routine(loop)
    return _update(recorder, loop, call)


def _routine_update(loop: Loop, call: core.Call) -> core.Running:
    loop.updates = 1
    try:
        yield
    finally:
        loop.updates = 0
        if call.error is not None:
            loop.drop()
    loop.end_routine()


def _update(recorder: core.Recorder, loop: Loop, call: core.Call) -> core.Running:
    optimizer, has_closure = call.args[0], call.argument(1, "closure") is not None
    if not loop.updates:
        loop.before_update(recorder, optimizer, has_closure)
    is_traced = KINETO.profile is not None and not loop.depth
    loop.updates += 1
    loop.closures += has_closure
    try:
        with updates.by_layer(call) if is_traced else nullcontext():
            yield
    finally:
        loop.updates -= 1
        loop.closures -= has_closure
        if call.error is not None:
            loop.drop()
    loop.after_update(optimizer)


def _on_new_optimizer(call: core.Call) -> core.Running:
    """PyTorch wraps the `step` of an optimizer's class at this point, so we wrap it here too."""
    yield
    optimizer, recorder = call.args[0], core.current()
    steps.optimizers.add(optimizer)
    if recorder is not None:
        recorder.notes(Loop).expect_change()
    if not getattr(type(optimizer).step, "_is_recorded", False):
        wrapper: Any = HOOKS.wrap(type(optimizer).step, _on_update)
        wrapper._is_recorded, type(optimizer).step = True, wrapper


def _on_compile(call: core.Call) -> core.Running:
    """Hooks a compiled function, since the modules that it calls are never called from Python."""
    yield
    function = call.argument(0, "model")
    if function is not None:
        core.note_option("torch.compile", dynamic=core.plain(call.kwargs.get("dynamic")))
    if hasattr(call.result, "get_compiler_config") and not hasattr(call.result, "parameters"):
        call.result = HOOKS.wrap(call.result, functools.partial(_on_compiled_function, function))


def _install(torch: Any) -> None:
    global _has_grad, _is_tracing
    _has_grad, _is_tracing = torch.is_grad_enabled, torch._C._get_tracing_state
    module = torch.nn.Module
    original, is_inlined = module.__call__, torch.compiler.is_dynamo_compiling
    observed = HOOKS.wrap(original, _on_call)
    is_plain = original.__code__.co_names == _PLAIN_CALL

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_inlined() and _is_open:
            return observed(self, *args, **kwargs)
        if is_plain and self._compiled_call_impl is None:  # all that the original would do
            return self._call_impl(*args, **kwargs)
        return original(self, *args, **kwargs)

    compiles.hide_hooks(torch, passing=call.__code__)
    module.__call__ = functools.update_wrapper(call, original)
    # These modules save `Module.__call__` when they are imported, to restore it after tracing.
    for name in ("torch.fx._symbolic_trace", "torch._dynamo.utils"):
        for key, value in list(vars(sys.modules.get(name, core)).items()):
            if value is original:
                setattr(sys.modules[name], key, call)


HOOKS.on_import("torch", _install)
HOOKS.add(_on_backward, "torch.autograd.graph:_engine_run_backward")
HOOKS.add(_on_new_optimizer, "torch.optim.optimizer:Optimizer._patch_step_function")
HOOKS.add(_on_compile, "torch:compile", needed=False)
