"""The time for which `torch.distributed` holds up a rank: in its calls, in DDP and in FSDP2."""

from __future__ import annotations

import sys
import threading
import weakref
from functools import partial
from typing import Any

from ... import kit
from . import compiles, devices, graphs

_C10D = "torch.distributed.distributed_c10d"
_DDP = "torch.nn.parallel.distributed:DistributedDataParallel"
_FSDP = "torch.distributed.(fsdp._fully_shard|_composable.fsdp)"
_GRADIENTS = "all_reduce of gradients"
_TENSORS = ("tensor", "input_tensor", "output")
_CALLS = {
    "all_reduce": ("all_reduce(|_coalesced)", 2, 0),
    "broadcast": ("broadcast", 2, 0),
    "reduce": ("reduce", 3, 0),
    "all_gather": ("all_gather(|_into_tensor|_single|_coalesced)", 2, 1),
    "reduce_scatter": ("reduce_scatter(|_tensor|_single)", 3, 0),
    "gather": ("gather", 3, 0),
    "scatter": ("scatter", 3, 0),
    "all_to_all": ("all_to_all", 2, None),
    "all_to_all_single": ("all_to_all_single", 4, None),
    "barrier": ("(|monitored_)barrier", 0, None),
    "destroy_process_group": ("destroy_process_group", 0, None),
}
"""By op: its functions, the position of `group`, and that of the tensor whose size must agree."""


class _Here(threading.local):
    is_inside = False  # one collective's function may call another's


_here = _Here()
_syncing: list[Any] = []  # a reference to the DDP model whose next backward pass reduces gradients
_issued: dict[int, tuple[object, kit.Entry]] = {}  # by the id of an asynchronous call's handle


def _forget() -> None:
    _here.is_inside = False
    del _syncing[:]


HOOKS = kit.Hooks("collectives", "steps", on_failure=_forget)


class _Groups(kit.Notes):
    def __init__(self) -> None:
        self.names: dict[str, str | None] = {}


def _name(recorder: kit.Recorder, group: Any) -> str | None:
    """A group's name in the log, which is the same on its ranks. None if it has no other rank."""
    c10d = sys.modules[_C10D]
    if compiles.is_under_way or graphs.capturing is not None or not c10d.is_initialized():
        return None
    group = c10d.GroupMember.WORLD if group is None else group
    known, key = recorder.notes(_Groups).names, c10d._world.pg_names.get(group)
    if key is not None and key not in known:
        ranks = sorted(c10d.get_process_group_ranks(group))
        known[key] = name = f"{key}/{ranks[0]}" if len(ranks) > 1 else None
        if name:
            recorder.collectives.add_group(name, ranks)
    return known.get(key)


def _holds_up_training(recorder: kit.Recorder) -> bool:
    """Work on another thread, or on a GPU's other stream, goes on beside the training."""
    torch = sys.modules["torch"]
    if not recorder.state.is_training_thread() and torch._C._current_graph_task_id() == -1:
        return False
    return all(torch.cuda.current_stream(i) == torch.cuda.default_stream(i) for i in devices.gpus())


def _collective(
    call: kit.Call, recorder: kit.Recorder, op: str, group: Any, size: int = 0
) -> kit.Running:
    name, collectives = None if _here.is_inside else _name(recorder, group), recorder.collectives
    if name is None:
        return
    entry = collectives.issue(collectives.site(op, name), name, size)
    _here.is_inside = True
    try:
        if call.kwargs.get("async_op") or not _holds_up_training(recorder):
            yield
            _await(call.result, entry)
        else:
            with collectives.waiting(entry):
                yield
    finally:
        _here.is_inside = False


def _on_call(op: str, call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    _, group_at, tensor_at = _CALLS[op]
    tensor: Any = None
    if tensor_at is not None:
        keywords = (call.kwargs[name] for name in _TENSORS if name in call.kwargs)
        tensor = call.args[tensor_at] if tensor_at < len(call.args) else next(keywords, None)
    size = tensor.numel() * tensor.element_size() if hasattr(tensor, "element_size") else 0
    return _collective(call, recorder, op, call.argument(group_at, "group"), size)


class _Wait:
    """Stands in for `Work.wait`. Handles that we don't await get the original, with no frame of
    ours, which would send a subclass's call of it round in circles.
    """

    def __init__(self, original: Any) -> None:
        self._original, self._timed = original, HOOKS.wrap_call(original, _on_wait)

    def __get__(self, work: Any, owner: Any = None) -> Any:
        return (self._timed if id(work) in _issued else self._original).__get__(work, owner)


def _await(work: Any, entry: kit.Entry) -> None:
    kind, key = sys.modules[_C10D].Work, id(work)
    if type(work) is kind:
        if not isinstance(vars(kind)["wait"], _Wait):
            kind.wait = _Wait(vars(kind)["wait"])
        _issued[key] = weakref.ref(work, partial(_issued.pop, key)), entry


def _on_wait(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    _, entry = _issued.pop(id(call.args[0]), (None, None))
    if entry is not None and not _here.is_inside and _holds_up_training(recorder):
        with recorder.collectives.waiting(entry):
            yield


def _on_ddp_init(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    if call.kwargs.get("device_mesh") is not None:
        return None
    return _collective(call, recorder, "set-up of DDP", call.argument(7, "process_group"))


def _on_ddp_call(op: str, call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    return _collective(call, recorder, op, call.args[0].process_group)


def _on_ddp_forward(call: kit.Call) -> None:
    model = call.args[0]
    if model.require_backward_grad_sync and sys.modules["torch"].is_grad_enabled():
        _syncing[:] = [weakref.ref(model)]


def _on_backward(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    """DDP waits for its buckets in a callback at the end of the pass. Ours is queued before it."""
    torch, collectives = sys.modules["torch"], recorder.collectives
    node = getattr(call.args[0][0], "grad_fn", None)
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    if node is None or not call.kwargs.get("accumulate_grad", True):
        return
    if torch._C._current_graph_task_id() != -1 or getattr(compiler, "compiled_autograd_enabled", 0):
        return
    model = _syncing.pop()()
    name = None if model is None else _name(recorder, model.process_group)
    if name is None:
        return
    site, entries = collectives.site(_GRADIENTS, name), []

    def arrive() -> None:
        with kit.guarded():
            entries.append(collectives.issue(site, name))
            collectives.enter(entries[0])

    queue = torch.autograd.Variable._execution_engine.queue_callback
    handle = node.register_prehook(lambda _: queue(arrive))
    try:
        yield
    finally:
        handle.remove()
        for entry in entries:
            collectives.leave(entry, has_ended=call.error is None)


def _on_fsdp_wait(op: str, call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    """On a GPU, FSDP2 communicates on streams of its own, and waits for them in these methods."""
    shard = call.args[0]
    if not devices.gpus() or (op == "all_gather" and not shard._all_gather_result):
        return None
    return _collective(call, recorder, op, shard._reduce_scatter_process_group)


def _with(hook: Any, op: str) -> Any:
    return lambda call, recorder: hook(op, call, recorder)


for _op in _CALLS:
    HOOKS.optional(_with(_on_call, _op), f"{_C10D}:{_CALLS[_op][0]}")
HOOKS.optional(_on_ddp_init, f"{_DDP}.__init__")
HOOKS.optional(_on_ddp_forward, f"{_DDP}._post_forward")
HOOKS.optional(
    _with(_on_ddp_call, "broadcast of buffers"), f"{_DDP}._distributed_broadcast_coalesced"
)
HOOKS.optional(_with(_on_ddp_call, _GRADIENTS), f"{_DDP}._match_all_reduce_for_bwd_pass")
HOOKS.optional(
    _on_backward, "torch.autograd.graph:_engine_run_backward", only_if=lambda: bool(_syncing)
)
_SHARD = f"{_FSDP}._fsdp_param_group:FSDPParamGroup"
HOOKS.optional(_with(_on_fsdp_wait, "all_gather"), f"{_SHARD}.wait_for_unshard")
HOOKS.optional(_with(_on_fsdp_wait, "reduce_scatter"), f"{_SHARD}.finalize_backward")
