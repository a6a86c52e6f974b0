"""JAX's profiler. Our trace stops as soon as the user starts their own."""

from __future__ import annotations

import os
import socket
import sys
from typing import Any, ContextManager

from ... import kit
from . import devices

HOOKS = kit.Hooks("traces of JAX's ops", "layers")

_MODULE = "jax._src.profiler"


class _Profiler(kit.XlaProfiler):
    """Uses a separate session, so that the user's `start_trace` finds the state that it expects."""

    steps = 1  # so that the profile has no ops from between steps
    module: Any = None  # set as JAX is imported
    has_server = False  # a remote capture may start at any moment
    has_guided = False  # PGLE profiles the first calls of each function, and fails if ours is on
    _session: Any = None
    _folder = ""

    def is_in_use(self) -> bool:
        return self._session is not None or self.module._profile_state.profile_session is not None

    def is_reserved(self) -> bool:
        if self.has_guided or sys.modules["jax"].config.jax_enable_pgle:
            text = "no step is traced, because profile-guided compilation (PGLE) needs the profiler"
            kit.cannot_record("layers", text, aloud=False)
            return True
        return self.has_server

    def can_start(self) -> bool:
        return not HOOKS.blown and bool(devices.clients())

    def start(self, folder: str) -> None:
        self.note_start(devices.has_accelerator())
        options = self.module.ProfileOptions()
        options.python_tracer_level = 0
        self._session, self._folder = self.module._profiler.ProfilerSession(options), folder

    def stop(self, keep: bool) -> None:
        self.let_device_finish()
        session, self._session = self._session, None
        profile = session.stop()
        if keep:
            with open(os.path.join(self._folder, f"{socket.gethostname()}.xplane.pb"), "wb") as out:
                out.write(profile)

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        return self.module.TraceAnnotation(name, **facts)  # type: ignore[no-any-return]


PROFILER = _Profiler(devices.DEVICE.synchronize)


def _on_start(call: kit.Call) -> None:
    kit.stop_all_tracing()


def _on_server(call: kit.Call) -> None:
    PROFILER.has_server = True
    kit.stop_all_tracing()


def _on_guided(call: kit.Call) -> None:
    PROFILER.has_guided = True
    kit.stop_all_tracing()


HOOKS.on_import(_MODULE, lambda module: setattr(PROFILER, "module", module))
HOOKS.add(_on_start, f"{_MODULE}:start_trace")
HOOKS.add(_on_server, f"{_MODULE}:start_server")
HOOKS.optional(_on_guided, f"{_MODULE}:PGLEProfiler.__init__")
