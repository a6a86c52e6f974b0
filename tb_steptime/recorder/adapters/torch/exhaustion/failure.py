"""What held the memory when it ran out. The error's traceback keeps the frames' tensors alive."""

from __future__ import annotations

import re
import sys
from types import FrameType
from typing import Any

from .... import kit
from .. import paths
from ..memory import allocator
from ..memory.census import Census, variables_of
from . import statements

MOST_OBJECTS = 1_000_000
_MOST_VARIABLES = 8
_PHASES = {"_engine_run_backward": kit.BACKWARD, "backward": kit.BACKWARD, "step": kit.UPDATE}


def module_of(frame: FrameType) -> Any:
    """The module whose call this frame is."""
    return frame.f_locals.get("self") if frame.f_code.co_name == "_call_impl" else None


class Failure:
    def __init__(self, error: BaseException) -> None:
        entries = [one for one in kit.entries(error) if not kit.frames.is_ours(one.tb_frame.f_code)]
        self.frames = [(one.tb_frame, one.tb_lineno) for one in entries]
        """From the outermost, each with its line."""
        is_host = isinstance(error, MemoryError) or "CPUAllocator" in str(error)
        self.device = sys.modules["torch"].device("cpu") if is_host else allocator.fullest()
        self.free = allocator.free_bytes(self.device)
        self._name_models()
        self.census = Census(self.device, MOST_OBJECTS, has_graphs=True)
        self.variables: list[kit.Record] = []
        self._count()

    def _name_models(self) -> None:
        """A model is named in its first training step, but a loop without an optimizer has none."""
        kind = sys.modules["torch"].nn.Module
        for frame in (frame for frame, _ in self.frames if kit.frames.is_user_code(frame.f_code)):
            for name, value in variables_of(frame).items():
                if issubclass(type(value), kind) and not paths.is_bare(value):
                    paths.name_tree(value, type(value).__name__ if name == "self" else name)

    def _count(self) -> None:
        """What the layers were working on comes first, and what the script collects comes last."""
        self.layer = ""
        named: list[tuple[str, Any, FrameType, Any]] = []
        for frame, line in self.frames:
            self.layer = paths.path_of(module_of(frame)) or self.layer
            if self.layer:
                self.census.add_value(list(frame.f_locals.values()), self.layer)
            elif kit.frames.is_user_code(frame.f_code):
                keepers = statements.keepers(frame, line)
                named[:0] = [(k, v, frame, keepers.get(k)) for k, v in variables_of(frame).items()]
        for name, value, frame, keeper in sorted(named, key=lambda one: bool(one[3])):
            blocks = self.census.add_value(value)
            if keeper is None and not issubclass(type(value), (list, dict)):
                blocks = [one for one in blocks if one.kind == "other"]  # not the step's own graph
            size = sum(one.size for one in blocks)
            if size and re.fullmatch(r"\w{1,60}", name):
                where = keeper and statements.where(frame, keeper)
                is_kept = keeper is not None and len(blocks) > 1
                self.variables.append(
                    {"name": name, "bytes": size, "where": where, "kept": is_kept}
                )
        self.variables.sort(key=lambda one: -one["bytes"])

    def record(self) -> kit.Record:
        own = [frame for frame, _ in self.frames if _is_torchs(frame)]
        phases = (_PHASES.get(frame.f_code.co_name) for frame in own)
        level = allocator.on_gpu(self.device.index) if self.device.type == "cuda" else None
        total = max(level[0] if level else 0, self.census.total)
        return {
            "holdings": self.census.holdings(),
            "variables": self.variables[:_MOST_VARIABLES],
            "layer": self.layer or None,
            "phase": next(filter(None, phases), kit.FORWARD if self.layer else None),
            "bytes": total,
            "room_bytes": None if self.free is None else total + self.free,
        }


def _is_torchs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("torch.")
