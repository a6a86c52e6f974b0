"""`StepTimeHook`. It has a module of its own because its base class needs TensorFlow."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

from . import lifecycle, settings
from .core import Recorder


class StepTimeHook(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
    """Records an Estimator's or a MonitoredSession's work. It takes the arguments of `record`."""

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        budget: float | str = settings.DEFAULT_BUDGET,
        trace_every: int | None = None,
        memory: bool = False,
    ) -> None:
        self._settings = settings.checked(logdir, budget, trace_every, memory)
        self._recorder: Recorder | None = None
        lifecycle.install()

    def begin(self) -> None:
        self._recorder = lifecycle.start(self._settings) or self._recorder

    def after_create_session(self, session: Any, coord: object) -> None:
        self.begin()  # again, if a lost session has been replaced

        # `end` would be too early for the last checkpoint, and is not called after an error.
        def close() -> None:
            del session.close
            recorder, self._recorder = self._recorder, None
            if recorder is not None:
                recorder.close()
            session.close()

        if "close" not in vars(session):
            session.close = close
