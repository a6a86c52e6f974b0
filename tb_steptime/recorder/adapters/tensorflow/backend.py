"""TensorFlow's switches: eager or not, asynchronous or not, and the graph that is being built."""

from __future__ import annotations

import glob
import sys
from typing import Any

from ... import core
from . import waits

HOOKS = core.Hooks("TensorFlow's steps", "steps")

_CONTEXT = "tensorflow.python.eager.context"
_OPS = "tensorflow.python.framework.ops"


class TensorFlow(core.Backend):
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
        """A GPU always is, outside a session; a CPU is if the user has asked for that."""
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

    def _drain(self, context: Any) -> None:
        """Through the C API, which leaves a failed op's error in place for the user."""
        api = getattr(self.context, "pywrap_tfe", None) or self.context.pywrap_tensorflow
        if not hasattr(api, "TFE_ContextGetExecutorForThread"):  # TensorFlow 2.0
            context.async_wait()
            return
        handle = api.TFE_ContextGetExecutorForThread(context._context_handle)
        try:
            api.TFE_ExecutorWaitForAllPendingNodes(handle)
        finally:
            api.TFE_DeleteExecutor(handle)  # the handle, and not the executor

    def gpus(self, context: Any) -> list[str]:
        if self._context_seen is not context._context_handle:
            self._context_seen = context._context_handle
            self._gpus = local_gpus(context)
        return self._gpus

    def synchronize(self) -> None:
        context = self.context.context_safe()
        if not context.executing_eagerly():
            return
        self._drain(context)
        for device in self.gpus(context):
            # A copy to the host waits for all that is on the device's stream. The tensor must be
            # a new one, since a tensor keeps its copy.
            with self.ops.device(device):
                zero = self.ops.convert_to_tensor(0.0)
                (zero + zero).numpy()

    def graph_name(self) -> str | None:
        graph = None if self.is_eager() else self.ops.get_default_graph()
        return str(getattr(graph, "name", "")) if graph and graph.building_function else None

    def name_scope(self, entering: str = "") -> str:
        graph = self.ops.get_default_graph()
        if entering.endswith("/"):  # a whole path, which gets no number
            return entering[:-1]
        if entering:
            return str(graph.unique_name(entering, mark_as_used=False))
        return str(graph.get_name_scope())

    def checkpoint_files(self, prefix: str) -> list[str]:
        ends = (".index", ".meta", ".data-*")
        return [file for end in ends for file in glob.glob(glob.escape(prefix) + end)]


def local_gpus(context: Any) -> list[str]:
    """In a cluster the context lists every worker's devices. This worker's CPU comes first."""
    devices: list[str] = context.devices()
    task = devices[0].partition("/device:")[0]
    return [name for name in devices if name.startswith(f"{task}/device:GPU:")]


BACKEND = TensorFlow()


def _install(module: Any) -> None:
    BACKEND.context, BACKEND.ops = sys.modules[_CONTEXT], module
    core.use_backend(BACKEND)


HOOKS.on_import(_OPS, _install)
