"""TensorFlow's profilers. Our trace stops as soon as the user starts their own."""

from __future__ import annotations

import glob
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable, ContextManager

from .... import redaction
from ... import kit
from . import session_traces
from .backend import DEVICE, GRAPHS, TF, use_profiler

HOOKS = kit.Hooks("traces of TensorFlow's ops", "layers")

_NEW = "tensorflow.python.profiler.profiler_v2"
_OLD = "tensorflow.python.eager.profiler"
_SPANS = "tensorflow.python.profiler.trace"
_SPANS_OF_2_2 = "tensorflow.python.profiler.traceme"
PROGRESS = re.compile(
    rb"(?m)(I\d{4} [\d:.]+ +\d+ |\d{4}-\d\d-\d\d [\d:.]+: I \S*/)"
    rb"(profiler_session|save_profile|capture_profile|device_tracer\w*|cupti_\w+)\.cc:\d+\] .*\n+"
    rb"|^Dumped .* to .*tb-steptime-[0-9a-f]{16}.*\n+"
)


class _Profiler(kit.XlaProfiler):
    def __init__(self, module: Any) -> None:
        super().__init__(DEVICE.synchronize)
        self._module = module

    def is_in_use(self) -> bool:
        return self._module._profiler is not None

    def can_start(self) -> bool:
        return GRAPHS.is_eager()

    def _start_quietly(self, start: Callable[[], object]) -> None:
        def timed() -> None:
            self.origin = kit.clock.now()  # before TensorFlow 2.17, a profile has no date
            start()

        kit.chatter.without(PROGRESS, timed)


class _OldProfiler(_Profiler):
    """For TensorFlow 2.1 and earlier. Its traces have no step markers, so each covers one step."""

    steps = 1

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._begin = module.start  # the original, before it is hooked

    def start(self) -> None:
        self.note_start(DEVICE.uses_accelerator())
        self._start_quietly(self._begin)
        _warn_of_nameless_ops()

    def stop(self, keep: bool) -> None:
        self.let_device_finish()
        trace = kit.chatter.without(PROGRESS, self._module.stop)
        if keep:
            self.leave("local.trace", trace)


class _StepStats(_Profiler):
    """TensorFlow 2.0's profiler names no ops, but its eager context still collects StepStats."""

    steps = 1
    _running = False

    def is_in_use(self) -> bool:
        summaries = sys.modules["tensorflow.python.ops.summary_ops_v2"]
        return self._running or super().is_in_use() or bool(summaries._current_trace_context)

    def start(self) -> None:
        api, context = TF.context.pywrap_tensorflow, TF.context.context()
        context.ensure_initialized()
        api.TFE_ContextEnableRunMetadata(context._handle)  # bypasses our hook on the public method
        self._running = True
        _warn_of_nameless_ops()

    def stop(self, keep: bool) -> None:
        self._running = False
        metadata = TF.context.export_run_metadata()
        TF.context.disable_run_metadata()
        if keep:
            self.leave("step_stats.pb", metadata.step_stats.SerializeToString())


def _warn_of_nameless_ops() -> None:
    text = "before TensorFlow 2.2, eager ops carry no layer's name, so they are in (no layer)"
    kit.cannot_record("layers", text, aloud=False)


def _redact(profile: Path) -> None:
    whole = profile.read_bytes()
    kept = redaction.profile(whole)
    if kept != whole:
        profile.write_bytes(kept)


class _NewProfiler(_Profiler):
    """Uses a separate session, so that the user's `stop` and `start` find the state they expect."""

    _session: Any = None

    def is_in_use(self) -> bool:
        if self._session is not None or self._module._profiler is not None:
            return True
        enabled = getattr(sys.modules.get(_SPANS), "enabled", False)
        return bool(enabled() if callable(enabled) else enabled)

    def start(self) -> None:
        self.note_start(DEVICE.uses_accelerator())
        options: list[object] = [{}] if hasattr(self._module, "ProfilerOptions") else []
        self._session = self._module._pywrap_profiler.ProfilerSession()
        self._start_quietly(lambda: self._session.start(self.folder, *options))

    def _end(self, keep: bool) -> None:
        session, self._session = self._session, None  # dropping a session stops it
        if keep:
            session.export_to_tb()

    def stop(self, keep: bool) -> None:
        self.let_device_finish()
        kit.chatter.without(PROGRESS, lambda: self._end(keep))
        if not keep:
            return
        # Old versions write several profile formats, and an event file that belongs to no run.
        files = glob.glob(os.path.join(glob.escape(self.folder), "**", "*.*"), recursive=True)
        has_xplane = any(file.endswith(".xplane.pb") for file in files)
        for file in files:
            if not file.endswith(".xplane.pb" if has_xplane else ".trace.json.gz"):
                os.remove(file)
            elif has_xplane:
                _redact(Path(file))

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        spans = sys.modules.get(_SPANS)
        span = spans.Trace if spans else sys.modules[_SPANS_OF_2_2].TraceMe
        return span(name, **facts)  # type: ignore[no-any-return]


def _on_start(call: kit.Call) -> kit.Running:
    kit.stop_all_tracing()
    with session_traces.users_turn():
        yield


def _on_server(call: kit.Call) -> kit.Running:
    _Profiler.reason = ""
    yield from _on_start(call)


def _install_old(module: Any) -> None:
    if not isinstance(TF.profiler, _NewProfiler):
        use_profiler(_OldProfiler(module))


def _install_step_stats(tensorflow: Any) -> None:
    if tensorflow.__version__.startswith("2.0."):
        use_profiler(_StepStats(sys.modules[_OLD]))


def _on_collecting(call: kit.Call) -> None:
    if isinstance(TF.profiler, _StepStats):
        kit.stop_all_tracing()


HOOKS.on_import(_OLD, _install_old)
HOOKS.on_import(_NEW, lambda module: use_profiler(_NewProfiler(module)))
HOOKS.on_import("tensorflow", _install_step_stats)
_CONTEXT = "tensorflow.python.eager.context:Context"
HOOKS.optional(_on_collecting, f"{_CONTEXT}.enable_(run_metadata|graph_collection)")
HOOKS.optional(_on_start, f"{_NEW}:start", f"{_OLD}:start")
HOOKS.optional(_on_server, f"{_NEW}:start_server", f"{_OLD}:start_profiler_server")
