"""PyTorch's profiler, Kineto. Our trace stops as soon as the user starts their own."""

from __future__ import annotations

import os
import re
import socket
import sys
from contextlib import nullcontext
from functools import partial
from typing import Any, ContextManager

from ... import kit
from . import cuda, devices
from .lines import Lines
from .memory.standing import Standing
from .meter import Meter
from .ticker import Ticker

HOOKS = kit.Hooks("traces of PyTorch's ops", "layers")

_MODULE = "torch.autograd.profiler"
_KERNEL = re.compile(rb'"cat": ?"kernel"')
_LINE = rb":\d{4}-\d\d-\d\d [^\]\n]*\] "
# A build for CUDA on a machine without a GPU also complains of that, in a trace of the CPU.
_PROGRESS = re.compile(
    rb"((STAGE|USDT)%b|ERROR%b(cuda|gpu)GetDeviceCount)[^\n]*\n" % (_LINE, _LINE)
)
_quietly = partial(kit.chatter.without, _PROGRESS)


class _Span:
    """A span that the profiler closes if it stops first."""

    __slots__ = ("_open", "_record")

    def __init__(self, name: str, open_spans: dict[_Span, None]) -> None:
        self._record = sys.modules["torch"]._C._profiler._RecordFunctionFast(name)
        self._open = open_spans

    def __enter__(self) -> None:
        self._open[self] = None  # first, since a signal lands as a call returns
        self._record.__enter__()

    def __exit__(self, *error: object) -> None:
        if self in self._open:
            del self._open[self]
            self._record.__exit__(None, None, None)


class _Kineto(kit.Profiler):
    steps = 1  # no other thread can stop a capture, so none is left running between steps
    is_bound_to_thread = True
    is_users = is_starting = False
    profile: Any = None
    meter: Meter | None = None
    lines: Lines | None = None
    ticker: Ticker | None = None
    reason: str | None = None
    """Why no more steps can be traced."""

    def __init__(self) -> None:
        self._gpus: list[int] = []
        self._standing: Standing | None = None
        self._spans: dict[_Span, None] = {}

    def is_in_use(self) -> bool:
        return self.profile is not None or self.is_users

    def refusal(self) -> str | None:
        kinds = sorted({device.type for device in devices.in_use()} - {"cuda"})
        if kinds:
            return f"a trace would not hold the work of the {kinds[0]} device"
        has_kineto = sys.modules["torch"].autograd.kineto_available()
        return self.reason if has_kineto else "this build of PyTorch lacks its profiler, Kineto"

    def lingers(self) -> bool:
        return bool(devices.gpus())

    def can_start(self) -> bool:
        is_enabled = sys.modules["torch"]._C._autograd._profiler_enabled()
        return not (HOOKS.blown or is_enabled) and self.can_stop()

    def can_stop(self) -> bool:
        """Autograd restores a thread's profiler after each node, and stopping waits for the GPU."""
        in_backward = sys.modules["torch"]._C._current_graph_task_id() != -1
        return not (in_backward or (devices.gpus() and cuda.is_capturing()))

    def start(self) -> None:
        self._gpus, self._standing = devices.gpus(), Standing()
        profile = sys.modules[_MODULE].profile(
            use_kineto=True,
            use_device="cuda" if self._gpus else None,
            record_shapes=True,
            profile_memory=True,
        )
        self.is_starting = True
        try:
            with self._on_our_gpu():
                profile._prepare_trace()
                _quietly(profile._start_trace)
        finally:
            self.is_starting = False
        _note_rank()
        meter = self.meter = Meter()
        self.profile, self.lines = profile, Lines(self._mark)
        if self.ticker is not None:
            self.ticker.run_while(lambda: self.meter is meter)

    def standing(self) -> list[kit.Holding]:
        return self._standing.holdings if self._standing else []

    def _on_our_gpu(self) -> Any:
        """The profiler uses the current device."""
        return sys.modules["torch"].cuda.device(self._gpus[0]) if self._gpus else nullcontext()

    def stop(self, keep: bool) -> None:
        meter, module = self.meter, sys.modules[_MODULE]
        self._close_spans()
        for index in self._gpus:
            sys.modules["torch"].cuda.synchronize(index)
        # In older versions, the profile's own exit makes a Python object of each event.
        with self._on_our_gpu():
            results = _quietly(module._disable_profiler)
        module._run_on_profiler_stop()
        self._stop_standing()
        if keep and meter is not None:
            path = os.path.join(self.folder, f"{socket.gethostname()}.pt.trace.json")
            _quietly(partial(results.save, path))
            del results
            size, has_kernels = kit.uninterrupted(_compress, path)
            meter.learn(size)
            if self._gpus and not has_kernels:  # its ops would show only the time to launch them
                os.remove(f"{path}.gz")
                kit.cannot_record("layers", "a trace with no kernel in it was dropped", aloud=False)
                if not meter.has_cut:
                    self.reason = "the GPU's profiler (CUPTI) does not record kernels"

    def _close_spans(self) -> None:
        if self.lines is not None:
            self.lines.stop()
        self.profile = self.meter = self.lines = None
        for span in list(self._spans)[::-1]:
            span.__exit__()

    def abandon(self) -> None:
        self._close_spans()
        autograd = sys.modules["torch"]._C._autograd
        if autograd._profiler_enabled():
            _quietly(autograd._disable_profiler)
        sys.modules[_MODULE]._run_on_profiler_stop()
        self._stop_standing()

    def _stop_standing(self) -> None:
        if self._standing is not None:
            self._standing.close()
        self._standing = None

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        """A step's span. Not every version writes a span's arguments, so they go into its name."""
        return self.named(f"steptime.step#{name}#{facts['step_num']}#{facts['steptime_ns']}")

    def _mark(self, name: str) -> None:
        if self.meter is not None:
            self.meter.count_mark()
            with sys.modules["torch"]._C._profiler._RecordFunctionFast(name):
                pass

    def named(self, name: str) -> ContextManager[object]:
        if self.profile is None:  # leave the user's own profile unchanged
            return nullcontext()
        return _Span(name, self._spans)


def _note_rank() -> None:
    """As `torch.profiler` does, so that the traces of one machine's ranks can be told apart."""
    torch = sys.modules["torch"]
    with kit.guarded():
        if torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1:
            rank = torch.distributed.get_rank()
            torch.autograd._add_metadata_json("distributedInfo", f'{{"rank": {rank}}}')


def _compress(path: str) -> tuple[int, bool]:
    """Replaces a trace by its gzip file. Returns its size, and whether it has a GPU's kernels."""
    import gzip

    size, has_kernels, tail = os.path.getsize(path), False, b""
    with open(path, "rb") as plain, gzip.open(f"{path}.gz", "wb", 1) as packed:
        for chunk in iter(lambda: plain.read(1 << 20), b""):
            packed.write(chunk)
            has_kernels, tail = has_kernels or bool(_KERNEL.search(tail + chunk)), chunk[-32:]
    os.remove(path)
    return size, has_kernels


KINETO = _Kineto()


def _on_start(call: kit.Call) -> None:
    """With a schedule, a profile is prepared some steps before it starts."""
    if not KINETO.is_starting and getattr(call.args[0], "enabled", True):
        kit.stop_all_tracing()
        KINETO.is_users = True


def _on_stop(call: kit.Call) -> None:
    KINETO.is_users = False


_OTHERS = f"{_MODULE}(:emit_nvtx|:emit_itt|_legacy:profile)"
HOOKS.add(_on_start, f"{_MODULE}:profile._prepare_trace", f"{_OTHERS}.__enter__")
HOOKS.add(_on_stop, f"{_MODULE}:profile.__exit__", f"{_OTHERS}.__exit__")
