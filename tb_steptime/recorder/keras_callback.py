"""`StepTimeCallback`."""

from __future__ import annotations

import os
from typing import Any, Callable

from .adapters import ADAPTERS
from .adapters.keras import if_the_loop_fails
from .core import lifecycle, settings
from .core.settings import DEFAULT_BUDGET


class StepTimeCallback:
    """A Keras callback that records each `fit`, `evaluate` or `predict` that it is passed to.

    It takes the arguments of `record`. It has no base class, so that it suits every Keras, even
    where several are loaded; it only turns the recorder on and off, which then sees the batches.
    """

    # Keras 2 asks, to learn whether it must wait for each batch's result on a callback's behalf.
    _supports_tf_logs = True

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        budget: float | str = DEFAULT_BUDGET,
        trace_every: int | None = None,
        memory: bool = False,
    ) -> None:
        self._settings = settings.checked(logdir, budget, trace_every, memory)
        self._stop: Callable[[], None] | None = None
        self._loops = 0  # validation runs inside `fit`
        lifecycle.install(ADAPTERS)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no part in the recording that is under way."""
        return {**vars(self), "_stop": None, "_loops": 0}

    def _begin(self, logs: object = None) -> None:
        self._loops += 1
        if self._loops == 1:
            self._stop = lifecycle.start(ADAPTERS, self._settings, exclusive=True)
            if_the_loop_fails(self._close)

    def _end(self, logs: object = None) -> None:
        self._loops -= 1
        if self._loops <= 0:
            self._close()

    def _close(self) -> None:
        stop, self._stop, self._loops = self._stop, None, 0
        if stop is not None:
            stop()

    def _ignore(self, *args: object, **kwargs: object) -> None:
        pass

    def _no(self) -> bool:
        return False

    on_train_begin = on_test_begin = on_predict_begin = _begin
    on_train_end = on_test_end = on_predict_end = _end
    set_model = set_params = on_epoch_begin = on_epoch_end = on_batch_begin = on_batch_end = _ignore
    on_train_batch_begin = on_test_batch_begin = on_predict_batch_begin = _ignore
    on_train_batch_end = on_test_batch_end = on_predict_batch_end = _ignore
    _implements_train_batch_hooks = _implements_test_batch_hooks = _no
    _implements_predict_batch_hooks = _no
