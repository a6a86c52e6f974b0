"""`StepTimeCallback`."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any, Callable

from .. import old_python
from .adapters import ADAPTERS
from .adapters.keras import if_the_loop_fails
from .base import settings
from .base.guard import guarded
from .lifecycle import recordings


class StepTimeCallback:
    """A Keras callback that records each `fit`, `evaluate` or `predict` that it is passed to.

    It takes the arguments of `record`. It has no base class, so that it works with every Keras,
    even if several are loaded. It only turns the recorder on and off; the recorder's hooks see the
    batches.
    """

    # Keras 2 reads this to decide whether it must wait for each batch's result for the callback.
    _supports_tf_logs = True
    _has_told = False

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        budget: float | str | None = None,
        trace_every: int | None = None,
        memory: bool = False,
        source: bool = True,
    ) -> None:
        self._settings = settings.checked(logdir, budget, trace_every, memory, source)
        self._stop: Callable[[], None] | None = None
        self._loops = 0  # validation runs inside `fit`
        recordings.install(ADAPTERS)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle does not share the recording in progress."""
        return {**vars(self), "_stop": None, "_loops": 0}

    def _begin(self, logs: object = None) -> None:
        self._loops += 1
        if self._loops == 1:
            self._stop = recordings.start(ADAPTERS, self._settings, exclusive=True)
            if_the_loop_fails(self._fail)

    def _end(self, logs: object = None) -> None:
        self._loops -= 1
        if self._loops <= 0:
            self._close()
            if "ipykernel" in sys.modules and not self._has_told:
                self._has_told = True
                print(f"tb-steptime: to see where the time went, run {self._command()}")

    def _fail(self, error: BaseException) -> None:
        recordings.note_crash(error)
        self._close()

    def load(self) -> Any:
        """The `Run` that has been recorded. In a notebook it displays itself."""
        return import_module("tb_steptime").load(self._settings.logdir)[0]

    def _command(self) -> str:
        if old_python.IS_OLD:
            return f"`tb-steptime report {self._settings.logdir}` on Python 3.10 or later"
        return f"tb_steptime.load({self._settings.logdir!r})[0]"

    def _repr_html_(self) -> str | None:
        with guarded():  # nothing is recorded yet, or this Python cannot read it
            return str(self.load()._repr_html_())
        return None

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
