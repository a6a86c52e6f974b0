"""What recording is in any framework. Adapters use the names below, and no submodule.

adapter                    what an adapter gives: hooks, a backend, its profiler, a rank
recorder                   what it calls: step(), saving(), compiling(), waiting(), note()
lifecycle, active          starting, stopping, forking and exiting; the process's state
termination                SIGTERM
patching, importing        getting hooks into a framework's functions
steps, saves               the step or save that is under way
save_hook, wait_hook       hooks that suit any framework
schedule, capture          when to trace a step, and doing so with the backend's profiler
allowance                  how much time tracing may still take
owners, contents           whose work an op is; what a traced step ran
programs                   telling apart the models that train
sampler, frames            where Python is between steps
writer, journal            the background thread, and the queue of records
log_file, event_file       the bytes on disk
"""

from . import clock, frames, owners
from .active import (
    cannot_record,
    current,
    step_in_parts,
    stop_all_tracing,
    traced_step,
    use_backend,
)
from .active import get_backend as backend
from .adapter import Adapter, Backend, Notes, Profiler
from .contents import Contents, Flops, ModelNotes, add_flops
from .event_file import Record
from .frames_like_importlib_bootstrap import Call, Running
from .owners import Owner, current_owner, owners_matter, owning
from .patching import Hooks
from .recorder import Recorder
from .save_hook import SaveHook
from .saves import Save
from .settings import Settings
from .steps import Loop, Step
from .wait_hook import is_ahead, on_wait

__all__ = [
    "Adapter",
    "Backend",
    "Call",
    "Contents",
    "Flops",
    "Hooks",
    "Loop",
    "ModelNotes",
    "Notes",
    "Owner",
    "Profiler",
    "Record",
    "Recorder",
    "Running",
    "Save",
    "SaveHook",
    "Settings",
    "Step",
    "add_flops",
    "backend",
    "cannot_record",
    "clock",
    "current",
    "current_owner",
    "frames",
    "is_ahead",
    "on_wait",
    "owners",
    "owners_matter",
    "owning",
    "step_in_parts",
    "stop_all_tracing",
    "traced_step",
    "use_backend",
]
