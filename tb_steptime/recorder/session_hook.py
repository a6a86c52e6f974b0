"""`StepTimeHook`. It has a module of its own because its base class needs TensorFlow."""

from __future__ import annotations

import os
from typing import Any, Callable

from .adapters import ADAPTERS
from .base import settings
from .lifecycle import recordings

try:
    import tensorflow as tf

    _Base: Any = tf.compat.v1.train.SessionRunHook
except ImportError:  # `from tb_steptime import *` still needs the name
    _Base = object


class StepTimeHook(_Base):  # type: ignore[misc]
    """Records an Estimator's or a MonitoredSession's work. It takes the arguments of `record`."""

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        budget: float | str | None = None,
        trace_every: int | None = None,
        memory: bool = False,
        source: bool = True,
    ) -> None:
        if _Base is object:
            raise ImportError("StepTimeHook needs TensorFlow")
        self._settings = settings.checked(logdir, budget, trace_every, memory, source)
        self._stop: Callable[[], None] | None = None
        recordings.install(ADAPTERS)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle does not share the recording in progress."""
        return {**vars(self), "_stop": None}

    def begin(self) -> None:
        self._stop = self._stop or recordings.start(ADAPTERS, self._settings)

    def after_create_session(self, session: Any, coord: object) -> None:
        self.begin()  # again, if a lost session has been replaced

        # `end` would be too early for the last checkpoint, and is not called after an error.
        def close() -> None:
            del session.close
            stop, self._stop = self._stop, None
            if stop is not None:
                stop()
            session.close()

        if "close" not in vars(session):
            session.close = close
