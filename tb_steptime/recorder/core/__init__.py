"""What recording is in any framework. Adapters use the names below, and no submodule.

adapter                    what an adapter gives: hooks, a backend, its profiler, a rank
recorder                   what it calls: step(), saving(), compiling(), waiting(), note()
lifecycle, active          starting, stopping, forking and exiting; the process's state
termination                SIGTERM
patching, importing        getting hooks into a framework's functions
steps, saves               the step or save that is under way
save_hook, wait_hook       hooks that suit any framework
schedule, capture          when to trace a step, and doing so with the backend's profiler
sampler, frames            where Python is between steps
writer, journal            the background thread, and the queue of records
log_file, event_file       the bytes on disk
"""

from . import clock, frames
from .active import cannot_record, current, step_in_parts, stop_all_tracing, use_backend
from .active import get_backend as backend
from .adapter import Adapter, Backend, Notes, Profiler
from .event_file import Record
from .frames_like_importlib_bootstrap import Call, Running
from .patching import Hooks
from .recorder import Recorder
from .save_hook import SaveHook
from .saves import Save
from .settings import Settings
from .steps import Step
from .wait_hook import is_ahead, on_wait

__all__ = [
    "Adapter",
    "Backend",
    "Call",
    "Hooks",
    "Notes",
    "Profiler",
    "Record",
    "Recorder",
    "Running",
    "Save",
    "SaveHook",
    "Settings",
    "Step",
    "backend",
    "cannot_record",
    "clock",
    "current",
    "frames",
    "is_ahead",
    "on_wait",
    "step_in_parts",
    "stop_all_tracing",
    "use_backend",
]
