"""TensorFlow's state: eager or not, asynchronous or not, and the graph that is being built."""

from __future__ import annotations

import glob
import sys
from typing import Any, ContextManager, Hashable

from ... import core
from . import eager, graphs, probe, shapes, stage_facts, variables, waits

HOOKS = core.Hooks("TensorFlow's steps", "steps")

_CONTEXT = "tensorflow.python.eager.context"
_OPS = "tensorflow.python.framework.ops"
_TENSOR_UTIL = "tensorflow.python.framework.tensor_util"
_KEEP_BATCHES = (
    *("Prefetch", "Map", "ParallelMap", "Repeat", "Shuffle", "Cache", "Take", "Skip"),
    *("Options", "Zip", "Filter", "AssertCardinality", "DatasetV1Adapter"),
)


class TensorFlow(core.Backend):
    name = "tensorflow"
    # Set as TensorFlow is imported.
    context: Any = None
    ops: Any = None

    def __init__(self) -> None:
        self._has_queued = False
        self._context_seen: object = None
        self._gpus: list[str] = []

    def is_eager(self) -> bool:
        # `executing_eagerly` would create the context, before the user has configured it.
        context = self.context.context_safe()
        if context is None:
            return bool(self.context.default_execution_mode == self.context.EAGER_MODE)
        return bool(context.executing_eagerly())

    def is_asynchronous(self) -> bool:
        """Always true for a GPU outside a session. True for a CPU only if the user enabled it."""
        context = self.context.context_safe()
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
        return not self._has_queued and self.is_eager()

    def _drain(self, context: Any) -> None:
        """Waits for queued ops through the C API, which leaves a failed op's error for the user."""
        api = getattr(self.context, "pywrap_tfe", None) or self.context.pywrap_tensorflow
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
        context = self.context.context_safe()
        if context is None or context._context_handle is None:
            return False
        kinds = {name.rpartition("/device:")[2].partition(":")[0] for name in context.devices()}
        return bool(kinds - {"CPU", "XLA_CPU", "GPU", "XLA_GPU"} or self.used_gpus(context))

    def synchronize(self) -> None:
        context = self.context.context_safe()
        if not context.executing_eagerly():
            return
        self._drain(context)
        for device in self.used_gpus(context):
            # A copy to the host waits for all work on the device's stream. The tensor must be new,
            # since a tensor caches its host copy.
            with self.ops.device(device):
                zero = self.ops.convert_to_tensor(0.0)
                (zero + zero).numpy()

    def before_training(self, recorder: core.Recorder) -> None:
        dtype = probe.chosen_dtype()
        if dtype and self.is_eager() and self.context.context_safe() and not self.is_asynchronous():
            with core.guarded():  # this version lacks a kernel
                probe.measure(recorder, dtype)

    def graph_name(self) -> str | None:
        graph = None if self.is_eager() else self.ops.get_default_graph()
        return str(getattr(graph, "name", "")) if graph and graph.building_function else None

    def name_scope(self, entering: str = "") -> str:
        graph = self.ops.get_default_graph()
        if entering.endswith("/"):  # a full path, which gets no numeric suffix
            return entering[:-1]
        if entering:
            return str(graph.unique_name(entering, mark_as_used=False))
        return str(graph.get_name_scope())

    def scope(self, name: str) -> ContextManager[object]:
        return self.ops.get_default_graph().name_scope(name)  # type: ignore[no-any-return]

    def model_notes(self) -> core.ModelNotes | None:
        if not self.is_eager():
            return graphs.notes_of(self.ops.get_default_graph())
        step = core.traced_step()
        return step.contents.eager if step else None

    def eager_work(self, owner: core.Owner) -> ContextManager[object]:
        eager.watch(self.context.context())
        return eager.span(owner)  # type: ignore[no-any-return]

    def note_sequence(self, inputs: Any, outputs: list[Any], product: core.Product) -> None:
        step = core.traced_step()
        sequence = graphs.Sequence(inputs, [one for one in outputs if hasattr(one, "op")], product)
        if self.graph_name() is not None:
            graphs.notes_of(self.ops.get_default_graph()).sequences.append(sequence)
        elif step is not None and self.is_eager():
            step.contents.products[sequence.on(shapes.static_shape(inputs))] += 1

    def variable_key(self, variable: object) -> Hashable:
        return variables.key_of(variable)

    def batch_size(self, data: Any) -> int | None:
        while hasattr(data, "_inputs") or hasattr(data, "_original_dataset"):
            facts, kind = vars(data), type(data).__name__.lstrip("_")
            size = facts.get("_batch_size", facts.get("_batch_size_t"))
            if size is not None:
                value = sys.modules[_TENSOR_UTIL].constant_value(size)
                return None if value is None or value.ndim else int(value)
            if "_original_dataset" in facts:  # a distributed one
                data = facts["_original_dataset"]
            elif kind.startswith(_KEEP_BATCHES) and data._inputs():
                data = data._inputs()[0]
            else:
                break
        return None

    def describe_data(self, data: Any) -> dict[str, object] | None:
        if not hasattr(data, "_inputs") or not hasattr(data, "element_spec"):
            return None
        return {"kind": "dataset", "name": stage_facts.name_of(data)}

    def checkpoint_files(self, prefix: str) -> list[str]:
        ends = (".index", ".meta", ".data-*")
        return [file for end in ends for file in glob.glob(glob.escape(prefix) + end)]


def _has_allocated(context: Any, device: str) -> bool:
    with core.guarded():  # before TensorFlow 2.5, or an allocator without statistics
        return bool(context.get_memory_info(device)["peak"])
    return True


def local_gpus(context: Any) -> list[str]:
    """This worker's GPUs. In a cluster the context lists all workers' devices, our CPU first."""
    devices: list[str] = context.devices()
    task = devices[0].partition("/device:")[0]
    return [name for name in devices if name.startswith(f"{task}/device:GPU:")]


BACKEND = TensorFlow()


def _install(module: Any) -> None:
    BACKEND.context, BACKEND.ops = sys.modules[_CONTEXT], module
    core.add_backend(BACKEND)
    core.use_backend(BACKEND.name)  # if another backend trains, it claims the core in each step


HOOKS.on_import(_OPS, _install)
