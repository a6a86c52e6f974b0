"""TensorFlow's state: eager or not, asynchronous or not, and the graph that is being built."""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace
from typing import Any, ContextManager, Hashable

from ... import kit
from . import eager, graphs, probe, shapes, stage_facts, variables, waits

HOOKS = kit.Hooks("TensorFlow's steps", "steps")

_CONTEXT = "tensorflow.python.eager.context"
_THREADS = "TF_NUM_INTRAOP_THREADS"
_OPS = "tensorflow.python.framework.ops"

TF = SimpleNamespace(context=None, ops=None, profiler=kit.Profiler())
"""Set as TensorFlow is imported: two of its modules, and the profiler that suits its version."""


class _Device(kit.Device):
    def __init__(self) -> None:
        self._has_queued = False
        self._context_seen: object = None
        self._gpus: list[str] = []

    def is_asynchronous(self) -> bool:
        """Always true for a GPU outside a session. True for a CPU only if the user enabled it."""
        context = TF.context.context_safe()
        if context is None or context._context_handle is None or not context.executing_eagerly():
            return False
        # Not `context.is_async()`: it makes an `Executor`, which waits for all work when freed.
        executor = context._thread_local_data.executor
        queues = bool(context._default_is_async if executor is None else executor.is_async())
        if queues and not self._has_queued:
            self._has_queued = True
            waits.watch_shapes()
        return queues or bool(self.gpus(context))

    def can_read_shapes(self) -> bool:
        """Whether a shape can be read without waiting, which is not so for a queued op's result."""
        return not self._has_queued and GRAPHS.is_eager()

    def _drain(self, context: Any) -> None:
        """Waits for queued ops through the C API, which leaves a failed op's error for the user."""
        api = getattr(TF.context, "pywrap_tfe", None) or TF.context.pywrap_tensorflow
        if not hasattr(api, "TFE_ContextGetExecutorForThread"):  # TensorFlow 2.0
            context.async_wait()
            return
        handle = api.TFE_ContextGetExecutorForThread(context._context_handle)
        try:
            api.TFE_ExecutorWaitForAllPendingNodes(handle)
        finally:
            api.TFE_DeleteExecutor(handle)  # deletes the handle, not the executor

    def gpus(self, context: Any) -> list[str]:
        if self._context_seen is not context._context_handle:
            self._context_seen = context._context_handle
            self._gpus = local_gpus(context)
        return self._gpus

    def used_gpus(self, context: Any) -> list[str]:
        """Running an op on another GPU would load kernels and reserve memory there."""
        return [device for device in self.gpus(context) if _has_allocated(context, device)]

    def uses_accelerator(self) -> bool:
        context = TF.context.context_safe()
        if context is None or context._context_handle is None:
            return False
        kinds = {name.rpartition("/device:")[2].partition(":")[0] for name in context.devices()}
        return bool(kinds - {"CPU", "XLA_CPU", "GPU", "XLA_GPU"} or self.used_gpus(context))

    def synchronize(self) -> None:
        context = TF.context.context_safe()
        if not context.executing_eagerly():
            return
        self._drain(context)
        for device in self.used_gpus(context):
            # A copy to the host waits for all work on the device's stream. The tensor must be new,
            # since a tensor caches its host copy.
            with TF.ops.device(device):
                zero = TF.ops.convert_to_tensor(0.0)
                (zero + zero).numpy()

    def before_training(self) -> None:
        if not kit.option_values("threads", "count"):
            given = os.environ.get(_THREADS, "")
            count = int(given) if given.isdigit() else 0
            kit.note_default_threads(count or kit.schedulable_cores(), _THREADS)
        with kit.guarded():  # before TensorFlow 2.3
            context = TF.context.context_safe()
            if context._context_handle is not None and self.used_gpus(context):
                details = context.get_device_details(context.get_visible_devices("GPU")[0])
                kit.note_option("gpu", None, model=details["device_name"])
        dtype = probe.chosen_dtype()
        if dtype and GRAPHS.is_eager() and TF.context.context_safe() and not self.is_asynchronous():
            with kit.guarded():  # this version lacks a kernel
                probe.measure(dtype)


class _Graphs(kit.Graphs):
    def is_eager(self) -> bool:
        # `executing_eagerly` would create the context, before the user has configured it.
        context = TF.context.context_safe()
        if context is None:
            return bool(TF.context.default_execution_mode == TF.context.EAGER_MODE)
        return bool(context.executing_eagerly())

    def name(self) -> str | None:
        graph = None if GRAPHS.is_eager() else TF.ops.get_default_graph()
        return str(getattr(graph, "name", "")) if graph and graph.building_function else None

    def name_scope(self, entering: str = "") -> str:
        graph = TF.ops.get_default_graph()
        if entering.endswith("/"):  # a full path, which gets no numeric suffix
            return entering[:-1]
        if entering:
            return str(graph.unique_name(entering, mark_as_used=False))
        return str(graph.get_name_scope())

    def scope(self, name: str) -> ContextManager[object]:
        return TF.ops.get_default_graph().name_scope(name)  # type: ignore[no-any-return]


class _Layers(kit.Layers):
    def notes(self) -> kit.ModelNotes | None:
        if not GRAPHS.is_eager():
            return graphs.notes_of(TF.ops.get_default_graph())
        step = kit.traced_step()
        return step.contents.eager if step else None

    def eager_work(self, owner: kit.Owner) -> ContextManager[object]:
        eager.watch(TF.context.context())
        return eager.span(owner)  # type: ignore[no-any-return]

    def note_sequence(self, inputs: Any, outputs: list[Any], product: kit.Product) -> None:
        step = kit.traced_step()
        sequence = graphs.Sequence(inputs, [one for one in outputs if hasattr(one, "op")], product)
        if GRAPHS.name() is not None:
            graphs.notes_of(TF.ops.get_default_graph()).sequences.append(sequence)
        elif step is not None and GRAPHS.is_eager():
            step.contents.products[sequence.on(shapes.static_shape(inputs))] += 1

    def variable_key(self, variable: object) -> Hashable:
        return variables.key_of(variable)


def _has_allocated(context: Any, device: str) -> bool:
    with kit.guarded():  # before TensorFlow 2.5, or an allocator without statistics
        return bool(context.get_memory_info(device)["peak"])
    return True


def local_gpus(context: Any) -> list[str]:
    """This worker's GPUs. In a cluster the context lists all workers' devices, our CPU first."""
    devices: list[str] = context.devices()
    task = devices[0].partition("/device:")[0]
    return [name for name in devices if name.startswith(f"{task}/device:GPU:")]


DEVICE, GRAPHS, LAYERS, DATASETS = _Device(), _Graphs(), _Layers(), stage_facts.Datasets()


def use_profiler(profiler: kit.Profiler) -> None:
    TF.profiler = profiler
    kit.add_backend(kit.Backend("tensorflow", profiler, DEVICE, GRAPHS, LAYERS, DATASETS))


def _install(module: Any) -> None:
    TF.context, TF.ops = sys.modules[_CONTEXT], module
    use_profiler(TF.profiler)
    kit.use_backend("tensorflow")  # if another backend trains, it says so in each step


HOOKS.on_import(_OPS, _install)
