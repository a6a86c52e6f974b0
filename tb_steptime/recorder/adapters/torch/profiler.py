"""PyTorch's profiler, Kineto. Our trace stops as soon as the user starts their own."""

from __future__ import annotations

import os
import socket
import sys
from contextlib import nullcontext
from typing import Any, ContextManager

from ... import core

HOOKS = core.Hooks("traces of PyTorch's ops", "layers")

_MODULE = "torch.autograd.profiler"


class _Kineto(core.Profiler):
    steps = 1  # no other thread can stop a capture, so none is left running between steps
    is_bound_to_thread = True
    is_users = is_starting = False
    profile: Any = None
    _folder = ""

    def is_in_use(self) -> bool:
        return self.profile is not None or self.is_users

    def can_start(self) -> bool:
        torch = sys.modules["torch"]
        is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        return not (HOOKS.blown or is_capturing or torch._C._autograd._profiler_enabled())

    def start(self, folder: str) -> None:
        recorder, on_gpu = core.current(), sys.modules["torch"].cuda.is_initialized()
        profile = sys.modules[_MODULE].profile(
            use_kineto=True,
            use_device="cuda" if on_gpu else None,
            record_shapes=True,
            # PyTorch then warns of each block that was allocated before the trace.
            profile_memory=recorder is not None and recorder.settings.memory,
        )
        self.is_starting = True
        try:
            profile.__enter__()
        finally:
            self.is_starting = False
        self.profile, self._folder = profile, folder

    def stop(self, keep: bool) -> None:
        import gzip
        import shutil

        profile, self.profile = self.profile, None
        profile.__exit__(None, None, None)
        if keep:
            path = os.path.join(self._folder, f"{socket.gethostname()}.pt.trace.json")
            profile.kineto_results.save(path)
            with open(path, "rb") as plain, gzip.open(f"{path}.gz", "wb", 1) as packed:
                shutil.copyfileobj(plain, packed, 1 << 20)
            os.remove(path)

    def abandon(self) -> None:
        self.profile, autograd = None, sys.modules["torch"]._C._autograd
        if autograd._profiler_enabled():
            autograd._disable_profiler()
        sys.modules[_MODULE]._run_on_profiler_stop()

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        """A step's span. Not every version writes a span's arguments, so they go into its name."""
        return self.named(f"steptime.step#{name}#{facts['step_num']}#{facts['steptime_ns']}")

    def named(self, name: str) -> ContextManager[object]:
        if self.profile is None:  # leave the user's own profile unchanged
            return nullcontext()
        return sys.modules["torch"]._C._profiler._RecordFunctionFast(name)  # type: ignore[no-any-return]


KINETO = _Kineto()


def _on_start(call: core.Call) -> None:
    """With a schedule, a profile is prepared some steps before it starts."""
    if not KINETO.is_starting and getattr(call.args[0], "enabled", True):
        core.stop_all_tracing()
        KINETO.is_users = True


def _on_stop(call: core.Call) -> None:
    KINETO.is_users = False


_OTHERS = (f"{_MODULE}:emit_nvtx", f"{_MODULE}:emit_itt", f"{_MODULE}_legacy:profile")
HOOKS.add(_on_start, f"{_MODULE}:profile._prepare_trace", *(f"{c}.__enter__" for c in _OTHERS))
HOOKS.add(_on_stop, f"{_MODULE}:profile.__exit__", *(f"{c}.__exit__" for c in _OTHERS))
