"""Stands in for the CUDA runtime beneath a real PyTorch, with several devices.

Work queues up on a stream, and an event is done when the work before it is. As in CUDA:

- a call on a device makes a context there, and one that names no device uses the current one;
- an event belongs to the device that first recorded it, and is timed by that device's own clock;
- during a graph's capture nothing runs, and a wait or a query is an error;
- once a profile has used CUPTI, it stays attached, and may slow each launch.

Tensors stay on the CPU. Only a parameter says that it is on a device.
"""

import contextlib
import json
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import nn
from torch.autograd import profiler

clock = time.perf_counter
world = SimpleNamespace(
    name="NVIDIA A100",
    drift=0.0,  # by what share the devices' clocks run fast
    cupti_cost=0.0,  # seconds for each launch
    cupti_works=True,
    has_statistics=True,
    capture=None,  # the launches of the graph that is being captured
    is_attached=False,
    contexts=set(),
    waits=0,  # for a stream that had work
    profiles=0,  # that asked for kernels
)
memory = [{"current": 0, "peak": 0} for _ in range(3)]
_streams = []


class _Current(threading.local):
    device = 0


_current = _Current()


def _index(device=None):
    index = getattr(device, "index", device)
    return _current.device if index is None else index


def _outside_a_capture():
    if world.capture is not None:
        world.capture.append(None)
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def _wait(until):
    _outside_a_capture()
    world.waits += until > clock()
    time.sleep(max(until - clock(), 0))


class Stream:
    def __init__(self, device=None, priority=0):
        self.index, self.busy_until = _index(device), 0.0
        _streams.append(self)


_defaults = [Stream(index) for index in range(len(memory))]


def current_stream(device=None):
    return _defaults[_index(device)]


class Event:
    def __init__(self, enable_timing=False):
        self.is_timed, self.index, self.time = enable_timing, None, None

    def record(self, stream=None):
        stream = stream or current_stream()
        if self.index not in (None, stream.index):
            raise RuntimeError("Event device does not match recording stream's device")
        world.contexts.add(stream.index)
        self.index, self.time = stream.index, max(stream.busy_until, clock())

    def query(self):
        _outside_a_capture()
        return clock() >= self.time

    def synchronize(self):
        _wait(self.time)

    def elapsed_time(self, end_event):
        if not (self.is_timed and self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        if self.index != end_event.index:
            raise RuntimeError("CUDA error: invalid resource handle")
        return (end_event.time - self.time) * (1 + world.drift) * 1000


def synchronize(device=None):
    world.contexts.add(_index(device))
    _wait(max(one.busy_until for one in _streams if one.index == _index(device)))


@contextlib.contextmanager
def _on_device(device):
    before, _current.device = _current.device, _index(device)
    try:
        yield
    finally:
        _current.device = before


def _statistics(device=None):
    if not world.has_statistics:
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")
    return {"allocated_bytes": {"all": memory[_index(device)]}}


def launch(index, seconds):
    """Queues a kernel."""
    if world.capture is not None:
        world.capture.append((index, seconds))
        return
    if world.is_attached and world.cupti_cost:
        time.sleep(world.cupti_cost)
    world.contexts.add(index)
    stream, now = _defaults[index], clock()
    start = max(stream.busy_until, now)
    stream.busy_until = start + seconds
    with torch._C._profiler._RecordFunctionFast(f"launch {index} {start - now} {seconds}"):
        pass


def read(index):
    """Waits as `loss.item()` does, where no hook can see it."""
    time.sleep(max(_defaults[index].busy_until - clock(), 0))


class _Parameter(nn.Parameter):
    device = property(lambda self: self.place)


class Layer(nn.Linear):
    """Its forward pass launches one kernel, and keeps `size` bytes."""

    def __init__(self, device, seconds, size=0):
        super().__init__(4, 4, bias=False)
        self.weight, self.seconds, self.size = _Parameter(self.weight.data), seconds, size
        self.weight.place = torch.device(device)

    def forward(self, x):
        if self.weight.device.type == "cuda":
            launch(self.weight.device.index, self.seconds)
            used = memory[self.weight.device.index]
            used["current"] += self.size
            used["peak"] = max(used.values())
            if used["current"] > 1000e6:
                raise torch.OutOfMemoryError("CUDA out of memory.")
        return super().forward(x)


def _begin_capture(graph, **options):
    world.capture = graph.launches = []


def _end_capture(graph):
    world.capture = None
    if None in graph.launches:
        raise RuntimeError("CUDA error: operation failed due to a previous error during capture")


def _replay(graph):
    for one in graph.launches:
        launch(*one)


def _prepare(config, activities, **more):
    if profiler.ProfilerActivity.CUDA in activities:
        world.is_attached, world.profiles = True, world.profiles + 1
    _real["_prepare_profiler"](config, {profiler.ProfilerActivity.CPU}, **more)


def _with_kernels(result, path):
    """Writes the profile, with a runtime call and a kernel in place of each launch."""
    result.save(path)
    trace = json.loads(Path(path).read_text())
    events = trace["traceEvents"]
    for number, event in enumerate(list(events) if world.cupti_works else ()):
        if event["name"].startswith("launch "):
            index, delay, seconds = map(float, event["name"].split()[1:])
            event.update(name="cudaLaunchKernel", cat="cuda_runtime", args={"correlation": number})
            lane = {"pid": int(index), "tid": 7}
            times = {"ts": event["ts"] + delay * 1e6, "dur": seconds * 1e6}
            events += [
                {**event, "name": "gemm", "cat": "kernel", **lane, **times},
                {"ph": "M", "name": "process_name", **lane, "args": {"name": "python"}},
                {"ph": "M", "name": "process_labels", **lane, "args": {"labels": f"GPU {index:g}"}},
                {"ph": "M", "name": "thread_name", **lane, "args": {"name": "stream 7 "}},
            ]
    Path(path).write_text(json.dumps(trace))


def _disable():
    result = _real["_disable_profiler"]()
    return SimpleNamespace(save=lambda path: _with_kernels(result, path))


_real = dict(vars(profiler))
vars(profiler).update(
    _supported_activities=lambda: {profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.CUDA},
    _prepare_profiler=_prepare,
    _enable_profiler=lambda config, _: _real["_enable_profiler"](
        config, {profiler.ProfilerActivity.CPU}
    ),
    _disable_profiler=_disable,
)
vars(torch.cuda).update(
    _initialized=True,
    is_available=lambda: True,
    device_count=lambda: len(memory),
    current_device=_index,
    device=_on_device,
    Stream=Stream,
    stream=lambda stream: contextlib.nullcontext(),
    current_stream=current_stream,
    Event=Event,
    synchronize=synchronize,
    empty_cache=lambda: None,
    is_current_stream_capturing=lambda: world.capture is not None,
    get_device_capability=lambda device=None: (7, 5) if "GTX" in world.name else (8, 0),
    get_device_name=lambda device=None: world.name,
    memory_stats_as_nested_dict=_statistics,
)
torch.version.cuda = "12.8"
torch._C._host_emptyCache = lambda: None
# `torch.cuda.CUDAGraph` and `torch.cuda.graph` are the real ones, on top of this native class.
_native = torch._C._CUDAGraph
_native.__new__, _native.__init__ = (lambda cls, *_: object.__new__(cls)), lambda *_: None
_native.capture_begin, _native.capture_end, _native.replay = _begin_capture, _end_capture, _replay
