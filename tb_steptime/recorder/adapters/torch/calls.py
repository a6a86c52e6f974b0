"""The hooks on a model's call, on the backward pass and on an optimizer's step.

No hooks are registered on modules. The `gate` is closed inside the outermost call of an untraced
step and throughout a routine step (see `steps`), so a layer's call has little overhead.
"""

from __future__ import annotations

import functools
import weakref
from contextlib import nullcontext
from threading import get_ident
from typing import Any, Callable

from ... import kit
from . import compiles, devices, gate, graphs, histories, layers, limits, trial, turns, updates
from .devices import Devices
from .profiler import KINETO
from .steps import Loop


def _drop_step() -> None:
    recorder = kit.current()
    gate.forget_closing()
    gate.set_open(not HOOKS.blown)
    if recorder is not None and recorder.state.is_training_thread():
        loop = recorder.notes(Loop)
        loop.depth = loop.updates = loop.closures = 0
        loop.in_backward, loop.routine = False, None
        loop.drop()


HOOKS = kit.Hooks("PyTorch's steps", "steps", on_failure=_drop_step)

_WITHOUT_DATA = ("KerasTensor", "Proxy", "FakeTensor")

_has_grad: Callable[[], bool] = bool
_is_tracing: Callable[[], object] = bool  # under `torch.jit.trace`, reading a shape adds an op
_graph_task: Callable[[], int] = int  # -1 unless autograd has called us, on any of its threads
_cuda: Any = None
_models: dict[int, tuple[weakref.ref[Any], bool]] = {}
_bystanders: set[int] = set()  # threads that ran a backward pass while another was training


class Gate(kit.Notes):
    """Opens the gate for a new recording: one that ended inside a step leaves it closed."""

    def __init__(self) -> None:
        gate.set_apart(kit.current() is not None)
        gate.set_open(not HOOKS.blown)


def _is_model(module: Any) -> bool:
    """Whether a module has parameters, which a loss, a metric or a transform does not."""
    known = _models.get(id(module))
    if known is None or known[0]() is not module:
        key = id(module)
        forget = weakref.ref(module, lambda _: _models.pop(key, None))
        known = _models[key] = forget, next(module.parameters(), None) is not None
    return known[1]


def _has_data(call: kit.Call) -> bool:
    """False for shape inference and export, which call a model on tensors that have no data."""
    first = call.args[1] if len(call.args) > 1 else None
    return (
        type(first).__name__ not in _WITHOUT_DATA and getattr(first, "is_meta", False) is not True
    )


def _on_call(call: kit.Call) -> kit.Running | None:
    recorder, module = kit.current(), call.args[0]
    if recorder is None or compiles.is_under_way or _is_tracing():
        return gate.closed()
    loop = recorder.notes(Loop)
    if graphs.capturing is not None:
        if _is_model(module):
            graphs.capturing.add_model(module, type(module).__name__, _has_grad(), module.training)
        return gate.closed()
    if id(module) == loop.opener and _has_grad() and _has_data(call):
        step = None if devices.has_moved(loop.opener) else loop.begin_routine(recorder, call)
        if step is not None:
            return _routine_call(loop, step, call)
    if loop.depth or loop.in_backward or not recorder.state.is_training_thread():
        return _on_inner_call(recorder, call, module)
    if recorder.state.is_fetching:
        return gate.closed()
    if _is_model(module) and _has_data(call):
        name = type(module).__name__
        loop.before_model(recorder, id(module), name, _has_grad(), module.training, call)
        if kit.witness.current is not None and _has_grad():
            trial.feed(call, module)
        recorder.notes(Devices).add(recorder, devices.of(module))
    else:
        loop.before_other_module(recorder)
    return _outermost(recorder, loop, call, module)


def _on_inner_call(recorder: kit.Recorder, call: kit.Call, module: Any) -> kit.Running:
    watcher = layers.current()
    if watcher is not None and watcher.thread != get_ident() and _graph_task() == -1:
        watcher.saw_elsewhere(module)
    elif watcher is not None and not recorder.state.is_fetching and not watcher.is_too_deep:
        recorder.notes(Loop).tally.look_inside(module, call)
        return _inner(watcher, call, module)
    return gate.closed()


def _routine_call(loop: Loop, step: kit.Step, call: kit.Call) -> kit.Running:
    gate.set_open(False)
    step.on_close(loop.leave_routine)
    if kit.witness.current is not None:
        trial.feed(call, call.args[0])
    try:
        yield
    finally:
        if call.error is not None:
            loop.drop()


def _on_compiled(function: Any, call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    if compiles.is_under_way or recorder.state.is_fetching:
        return None
    if graphs.capturing is not None:
        graphs.capturing.add_model(function, layers.name_of(function), _has_grad(), True)
        return None
    loop = recorder.notes(Loop)
    if loop.routine or loop.depth or loop.in_backward or loop.updates > loop.closures:
        return None
    if not recorder.state.is_training_thread():
        return None
    loop.before_model(recorder, id(function), layers.name_of(function), _has_grad(), True, call)
    recorder.notes(Devices).add_tensors(recorder, call.args)
    return _outermost(recorder, loop, call, function)


def _outermost(recorder: kit.Recorder, loop: Loop, call: kit.Call, model: Any) -> kit.Running:
    watcher = layers.watch(recorder, model)
    loop.depth = 1
    gate.set_open(watcher is not None)
    try:
        if watcher is None:
            yield
        else:
            yield from _inner(watcher, call, model)
    finally:
        loop.depth = 0
        gate.set_open(not HOOKS.blown)
        if call.error is not None and not loop.updates:
            loop.drop()
    if _cuda._initialized and recorder.state.open_step() is not None:
        recorder.notes(Devices).add_tensors(recorder, call.result)
    loop.after_call()


def _inner(watcher: layers.Watcher, call: kit.Call, model: Any) -> kit.Running:
    meter = limits.meter()
    if meter is not None and not meter.admits_call(model):
        limits.cut(kit.FORWARD)
        yield
    else:
        with watcher.calling(model, call):
            yield


def _on_backward(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    if compiles.is_under_way or _graph_task() != -1:
        return None
    if graphs.capturing is not None:
        graphs.capturing.has_backward = True
        return None
    if not recorder.state.is_training_thread() and not kit.leading.take_the_lead(recorder):
        _bystanders.add(get_ident())
        return None
    loop = recorder.notes(Loop)
    if loop.in_backward or recorder.state.is_fetching:
        return None
    recorder.notes(histories.Graphs).before_backward(recorder, call)
    return None if loop.is_routine_backward() else _backward(recorder, loop, call)


def _backward(recorder: kit.Recorder, loop: Loop, call: kit.Call) -> kit.Running:
    kit.use_backend("torch")
    is_routine = loop.routine is not None
    loop.before_backward(recorder, accumulates=call.kwargs.get("accumulate_grad", True))
    if not is_routine:
        recorder.notes(Devices).add_tensors(recorder, call.args[0])
    meter = limits.meter()
    if meter is not None and not meter.admits_backward(call.args[0], call.args[2:3] == (True,)):
        limits.cut(kit.BACKWARD)
    was_open, loop.in_backward = gate.is_open(), True
    gate.set_open(layers.current() is not None)
    try:
        yield
    finally:
        loop.in_backward = False
        gate.set_open(was_open)
        if call.error is not None:
            loop.drop()
    loop.after_backward()


def _on_update(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    optimizer = call.args[0]
    if compiles.is_under_way:
        return None
    if graphs.capturing is not None:
        graphs.capturing.add_optimizer(optimizer)
        return None
    if _graph_task() != -1:  # each parameter is updated as soon as it has its gradient
        recorder.notes(Loop).updates_in_backward = True
        return None
    if not recorder.state.is_training_thread():
        if get_ident() not in _bystanders:
            return None
        _bystanders.discard(get_ident())
        recorder = kit.leading.branch(recorder)
    loop = recorder.notes(Loop)
    if loop.is_routine_update(optimizer):
        return _routine_update(loop, call)
    if not loop.updates:
        loop.leave_routine()
        if call.argument(1, "closure") is None and loop.continues_update(recorder, optimizer):
            return None
    return _update(recorder, loop, call, optimizer, call.argument(1, "closure") is not None)


def _routine_update(loop: Loop, call: kit.Call) -> kit.Running:
    loop.updates = 1
    try:
        yield
    finally:
        loop.updates = 0
        if call.error is not None:
            loop.drop()
    loop.end_routine()


def _update(
    recorder: kit.Recorder, loop: Loop, call: kit.Call, optimizer: Any, has_closure: bool
) -> kit.Running:
    if not loop.updates:
        loop.before_update(recorder, optimizer, has_closure)
        recorder.notes(Devices).add(recorder, devices.of(optimizer))
        meter = limits.meter()
        if meter is not None and not meter.admits_update(optimizer):
            limits.cut(kit.FORWARD if has_closure else kit.UPDATE)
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


def _on_scaled_update(call: kit.Call) -> kit.Running:
    """A step ends here too if `GradScaler` finds an overflow, and leaves out the update."""
    recorder, optimizer = kit.training(), call.args[1]
    if recorder is None:
        return
    loop = recorder.notes(Loop)
    before = loop.all_updates
    yield
    if loop.all_updates == before and recorder.state.open_step() is not None:
        if optimizer not in turns.optimizers:  # a trainer's wrapper
            optimizer = getattr(optimizer, "optimizer", optimizer)
        loop.leave_routine()
        loop.before_update(recorder, optimizer, has_closure=False)
        loop.after_update(optimizer)


def _on_new_optimizer(call: kit.Call) -> kit.Running:
    """PyTorch wraps the `step` of an optimizer's class at this point, so we wrap it here too."""
    yield
    optimizer, recorder = call.args[0], kit.current()
    turns.optimizers[optimizer] = get_ident()
    if recorder is not None:
        recorder.notes(Loop).expect_change()
    if not getattr(type(optimizer).step, "_is_recorded", False):
        wrapper: Any = HOOKS.wrap(type(optimizer).step, _on_update)
        wrapper._is_recorded, type(optimizer).step = True, wrapper


def _on_compile(call: kit.Call) -> kit.Running:
    """Hooks a compiled function, since the modules that it calls are never called from Python."""
    yield
    function = call.argument(0, "model")
    if function is not None:
        kit.note_option("torch.compile", dynamic=kit.plain(call.kwargs.get("dynamic")))
    if hasattr(call.result, "get_compiler_config") and not hasattr(call.result, "parameters"):
        call.result = HOOKS.wrap(call.result, functools.partial(_on_compiled, function))


def _install(torch: Any) -> None:
    global _has_grad, _is_tracing, _graph_task, _cuda
    _has_grad, _is_tracing = torch.is_grad_enabled, torch._C._get_tracing_state
    _graph_task, _cuda = torch._C._current_graph_task_id, torch.cuda
    gate.install(torch, lambda original: HOOKS.wrap(original, _on_call))


HOOKS.on_import("torch", _install)
HOOKS.add(_on_backward, "torch.autograd.graph:_engine_run_backward")
HOOKS.add(_on_new_optimizer, "torch.optim.optimizer:Optimizer._patch_step_function")
HOOKS.optional(_on_scaled_update, "torch.amp.grad_scaler:GradScaler._maybe_opt_step")
HOOKS.optional(_on_compile, "torch:compile")
