"""JAX's profiler. Our trace stops as soon as the user starts their own."""

from __future__ import annotations

import socket
import sys
from functools import partial
from typing import Any, ContextManager

from ... import kit
from . import devices

HOOKS = kit.Hooks("traces of JAX's ops", "layers")

_MODULE = "jax._src.profiler"
# It profiles the first calls of each function, and fails if our profile is on.
_GUIDED = "profile-guided compilation (PGLE) needs the profiler"


class _Profiler(kit.XlaProfiler):
    """Uses a separate session, so that the user's `start_trace` finds the state that it expects."""

    steps = 1  # so that the profile has no ops from between steps
    module: Any = None  # set as JAX is imported
    _session: Any = None

    def is_in_use(self) -> bool:
        return self._session is not None or self.module._profile_state.profile_session is not None

    def refusal(self) -> str | None:
        return _GUIDED if sys.modules["jax"].config.jax_enable_pgle else self.reason

    def can_start(self) -> bool:
        return not HOOKS.blown and bool(devices.clients())

    def start(self) -> None:
        self.note_start(devices.has_accelerator())
        options = self.module.ProfileOptions()
        options.python_tracer_level = 0
        self._session = self.module._profiler.ProfilerSession(options)

    def stop(self, keep: bool) -> None:
        self.let_device_finish()
        session, self._session = self._session, None
        profile = session.stop()
        if keep:
            self.leave(f"{socket.gethostname()}.xplane.pb", profile)

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        return self.module.TraceAnnotation(name, **facts)  # type: ignore[no-any-return]


PROFILER = _Profiler(devices.DEVICE.synchronize)


def _give_way(reason: str | None, call: kit.Call) -> None:
    if reason is not None:
        PROFILER.reason = reason
    kit.stop_all_tracing()


HOOKS.on_import(_MODULE, lambda module: setattr(PROFILER, "module", module))
HOOKS.add(partial(_give_way, None), f"{_MODULE}:start_trace")
HOOKS.add(partial(_give_way, ""), f"{_MODULE}:start_server")
HOOKS.optional(partial(_give_way, _GUIDED), f"{_MODULE}:PGLEProfiler.__init__")
