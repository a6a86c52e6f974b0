"""A hook for any function that saves or loads, given which argument is the path."""

from __future__ import annotations

import os
from typing import Any

from .. import session
from ..base import active
from ..base.guard import guarded
from .frames_like_importlib_bootstrap import Call, Running


class SaveHook:
    """Records a call as a save or a load.

    Args:
        position, keyword: Where the path is among the arguments.
        variables: The attribute that lists the variables, on the first argument or the result.
    """

    def __init__(
        self, kind: str, api: str, position: int = 0, keyword: str = "", variables: str = ""
    ) -> None:
        self.kind, self.api, self.variables = kind, api, variables
        self.position, self.keyword = position, keyword

    def __call__(self, call: Call) -> Running:
        return self.record(call, call.argument(self.position, self.keyword))

    def record(self, call: Call, path: Any, step: int | None = None, sure: bool = True) -> Running:
        """Records the call.

        If `sure` is false, a call that returns None and contains no other save is taken to have
        skipped saving.
        """
        recorder = session.current()
        # While a function is being traced, saving only adds ops.
        if recorder is None or active.backend.graphs.name() is not None:
            return
        if (
            recorder.state.is_fetching and self.kind == "load"
        ):  # it loads examples, not a checkpoint
            return
        with recorder.saves.saving(self.kind, self.api, _as_text(path), step, sure) as save:
            if save is None:
                yield
                return
            try:
                yield
            finally:
                prefix = call.result if isinstance(call.result, str) else None  # with its number
                save.came_to(prefix, self._count(call), call.error)
                if call.result is not None or call.error is not None:
                    recorder.saves.confirm(save)

    def _count(self, call: Call) -> int | None:
        with guarded():  # absent, or a model that is not built
            saved = call.argument(0, "model") if self.position else call.result
            return len(getattr(saved, self.variables))
        return None


def _as_text(path: Any) -> str | None:
    if isinstance(path, (str, bytes, os.PathLike)):
        return os.fsdecode(path)
    name = getattr(path, "filename", None) or getattr(path, "name", None)  # an open file
    return name if isinstance(name, str) else None
