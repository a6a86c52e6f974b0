"""Steps and epochs of `fit`, `evaluate` and `predict`, in every Keras.

A batch is a step from after its last begin callback until before its first end callback, so a slow
callback shows as a gap. In graph mode it is one call of the model's backend function.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any, Callable, Iterator

from .. import runtime
from ..core import Part, Recorder, Step
from ..patching import UNINTERESTED, Call, Installer, observe

_KINDS = {"train": "train", "test": "eval", "predict": "predict"}
_FUNCTION_KINDS = {f"{mode}_function": kind for mode, kind in _KINDS.items()}


class _Loops(threading.local):
    def __init__(self) -> None:
        self.cleanups: list[list[Callable[[], None]]] = []  # for each loop that this thread is in


_loops = _Loops()


class _Progress(Part):
    step: Step | None = None
    batch = 0
    epoch_start: int | None = None
    fit_has_stepped = False


def if_the_loop_fails(cleanup: Callable[[], None]) -> None:
    """Keras tells no callback when an exception ends its loop."""
    if _loops.cleanups:
        _loops.cleanups[-1].append(cleanup)


def _drop_unfinished_batch(recorder: Recorder) -> None:
    """A batch that finds the data exhausted, or fails, gets no end callback."""
    step = recorder.part(_Progress).step
    if step is not None and step is recorder.open_step():
        recorder.discard(step)


def _on_loop(call: Call) -> Iterator[None]:
    recorder = runtime.recorder
    outer = recorder and recorder.step
    _loops.cleanups.append([])
    yield
    cleanups, recorder = _loops.cleanups.pop(), runtime.recorder
    if recorder is not None and outer is None:
        _drop_unfinished_batch(recorder)
    if call.error is not None:
        for cleanup in cleanups:
            cleanup()


def _on_fit(call: Call) -> Iterator[None]:
    if runtime.recorder is not None:
        runtime.recorder.part(_Progress).fit_has_stepped = False
    yield from _on_loop(call)
    if runtime.recorder is not None:
        runtime.recorder.capture.stop()


def _resume_numbering(recorder: Recorder, callbacks: Any) -> None:
    """A restored optimizer knows how many steps came before."""
    with suppress(AttributeError, TypeError):
        done = int(callbacks.model.optimizer.iterations.numpy())
        recorder.next_number["train"] = max(done, recorder.next_number.get("train", 0))


def _on_batch_begin(kind: str, name: str, call: Call) -> Iterator[None]:
    recorder = runtime.recorder
    if recorder is None:
        return
    progress = recorder.part(_Progress)
    if progress.step is not None and progress.step.kind == kind:
        _drop_unfinished_batch(recorder)
    yield
    if call.error is not None or (recorder.step is not None and not recorder.is_free()):
        return
    if not progress.fit_has_stepped and kind == "train" and runtime.executing_eagerly():
        progress.fit_has_stepped = True
        _resume_numbering(recorder, call.args[0])
    progress.batch = call.argument(1, "batch")
    progress.step = recorder.begin(kind, name)


def _wait_for_result(callbacks: Any, logs: Any) -> None:
    """An accelerator may still be at work. Waits only where Keras is about to wait anyway."""
    flags = vars(callbacks)
    if flags.get("_async_train") or flags.get("_batch_hooks_support_tf_logs"):
        return
    try:  # noqa: SIM105 (`suppress` is slow for a path that every step takes)
        logs["loss"]._numpy()
    except Exception:  # there is no such tensor, or Keras is about to report the same error
        pass


def _on_batch_end(kind: str, call: Call) -> Iterator[None]:
    recorder = runtime.recorder
    if recorder is None:
        return UNINTERESTED
    progress = recorder.part(_Progress)
    step = progress.step
    if step is not None and step.kind == kind and step.thread == threading.get_ident():
        _wait_for_result(call.args[0], call.argument(2, "logs"))
        last = call.argument(1, "batch")
        if last != progress.batch and isinstance(last, int) and isinstance(progress.batch, int):
            step.count = max(1, last - progress.batch + 1)
        recorder.end(step)
        progress.step = None
    return UNINTERESTED


def _on_epoch_begin(call: Call) -> Iterator[None]:
    if runtime.recorder is not None:
        runtime.recorder.part(_Progress).epoch_start = time.time_ns()
    yield


def _on_epoch_end(call: Call) -> Iterator[None]:
    recorder = runtime.recorder
    if recorder is None:
        return
    _drop_unfinished_batch(recorder)
    yield
    progress, number = recorder.part(_Progress), call.argument(1, "epoch")
    start, progress.epoch_start = progress.epoch_start, None
    if start is not None:
        duration = time.time_ns() - start
        recorder.journal.write("epoch", number=int(number), start=start, duration_ns=duration)


def _on_test_begin(call: Call) -> Iterator[None]:
    """Validation comes before the epoch's end, and right after the batch that found no data."""
    if runtime.recorder is not None:
        _drop_unfinished_batch(runtime.recorder)
    yield


def _on_backend_function(call: Call) -> Iterator[None]:
    recorder, name = runtime.recorder, str(getattr(call.args[0], "name", ""))
    if recorder is not None and name in _FUNCTION_KINDS:
        step = recorder.begin(_FUNCTION_KINDS[name], name)
        if step is not None:
            yield
            recorder.finish(step, call.error)


def _on_new_backend_function(call: Call) -> Iterator[None]:
    """TensorFlow 1's Keras forgets the name that it is given."""
    yield
    if getattr(call.result, "name", "") is None:
        call.result.name = call.argument(3, "name")


def _install_epochs(module: Any) -> None:
    if hasattr(module, "CallbackList") and not hasattr(module, "__path__"):  # not Keras 3's alias
        observe(module, "CallbackList.on_epoch_begin", _on_epoch_begin)
        observe(module, "CallbackList.on_epoch_end", _on_epoch_end)


def _install_batches(module: Any) -> None:
    _install_epochs(module)
    observe(module, "CallbackList.on_test_begin", _on_test_begin)
    for mode, kind in _KINDS.items():
        on_begin = partial(_on_batch_begin, kind, f"{mode}_function")
        observe(module, f"CallbackList.on_{mode}_batch_begin", on_begin)
        observe(module, f"CallbackList.on_{mode}_batch_end", partial(_on_batch_end, kind))


def _install_loops(module: Any) -> None:
    model = next(n for n in ("Model", "Trainer", "TensorFlowTrainer") if "fit" in _own(module, n))
    observe(module, f"{model}.fit", _on_fit)
    observe(module, f"{model}.evaluate", _on_loop)
    observe(module, f"{model}.predict", _on_loop)
    if "fit_generator" in _own(module, model):
        observe(module, f"{model}.fit_generator", _on_fit)


def _own(module: Any, class_name: str) -> Any:
    return getattr(getattr(module, class_name, None), "__dict__", {})


def _install_function_names(module: Any) -> None:
    observe(module, "function", _on_new_backend_function)


def _backend(function: str) -> Installer:
    return lambda module: observe(module, f"{function}.__call__", _on_backend_function)


INSTALLERS: list[tuple[str, Installer]] = [
    ("keras.src.callbacks.callback_list", _install_batches),
    ("keras.src.backend.tensorflow.trainer", _install_loops),
    ("tf_keras.src.callbacks", _install_batches),
    ("tf_keras.src.engine.training", _install_loops),
    ("tf_keras.src.backend", _backend("GraphExecutionFunction")),
    ("keras.callbacks", _install_epochs),
    ("keras.engine.training", _install_loops),
    ("keras.backend.tensorflow_backend", _backend("Function")),
    ("tensorflow.python.keras.callbacks", _install_epochs),
    ("tensorflow.python.keras.engine.training", _install_loops),
    ("tensorflow.python.keras.backend", _backend("GraphExecutionFunction")),
    ("tensorflow.python.keras.backend", _install_function_names),
]
