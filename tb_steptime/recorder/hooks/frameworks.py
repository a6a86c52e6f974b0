"""Notes the frameworks' versions and switches, and gives way to the user's own profiler."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, Iterator

from .. import runtime
from ..core import Part
from ..journal import Journal
from ..patching import Call, Installer, observe
from . import session_traces

_KNOWN_VERSIONS = {
    "tensorflow": r"1\.15\.|2\.(1[6-9]|[2-9]\d)\.",
    "keras": r"2\.2\.|3\.",
    "tf_keras": r"2\.",
}


class Reporter(Part):
    _written = 0

    def report(self, journal: Journal) -> None:
        versions = runtime.versions.copy()
        if len(versions) > self._written:
            self._written = len(versions)
            journal.write("frameworks", versions=versions)


def _note_version(name: str, module: Any) -> None:
    runtime.versions[name] = version = str(module.__version__)
    if not re.match(_KNOWN_VERSIONS[name], version):
        runtime.warn(f"{name} {version} is unknown to the recorder, which may miss some of the run")


def _on_profiler_start(call: Call) -> Iterator[None]:
    if runtime.recorder is not None:
        runtime.recorder.capture.stop()
    with session_traces.users_turn():
        yield


def _on_profiler_server(call: Call) -> Iterator[None]:
    runtime.profiler_server = True
    yield from _on_profiler_start(call)


def _install_context(module: Any) -> None:
    # `executing_eagerly` would create TensorFlow's context, before the user has configured it.
    def executing_eagerly() -> bool:
        context = module.context_safe()
        if context is None:
            return bool(module.default_execution_mode == module.EAGER_MODE)
        return bool(context.executing_eagerly())

    runtime.executing_eagerly = executing_eagerly


def _install_ops(module: Any) -> None:
    runtime.default_graph = module.get_default_graph


def _install_trace(module: Any) -> None:
    if callable(module.enabled):
        runtime.profiler_is_on = module.enabled
    else:  # a flag, in older versions
        runtime.profiler_is_on = lambda: bool(module.enabled)
    runtime.profiler_span = module.Trace


def _install_profiler(module: Any) -> None:
    observe(module, "start", _on_profiler_start)
    observe(module, "start_server", _on_profiler_server)
    runtime.profiler_session = module._pywrap_profiler.ProfilerSession


def _install_tf1_profiler(module: Any) -> None:
    observe(module, "start", _on_profiler_start)
    observe(module, "start_profiler_server", _on_profiler_server)
    if runtime.profiler_span is None:
        runtime.profiler_is_on = lambda: module._profiler is not None


INSTALLERS: list[tuple[str, Installer]] = [
    ("tensorflow", partial(_note_version, "tensorflow")),
    ("keras", partial(_note_version, "keras")),
    ("tf_keras", partial(_note_version, "tf_keras")),
    ("tensorflow.python.eager.context", _install_context),
    ("tensorflow.python.framework.ops", _install_ops),
    ("tensorflow.python.profiler.trace", _install_trace),
    ("tensorflow.python.profiler.profiler_v2", _install_profiler),
    ("tensorflow.python.eager.profiler", _install_tf1_profiler),
]
