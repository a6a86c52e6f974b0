"""The framework-independent recorder. Adapters use only the names exported here, never a submodule.

adapter                    what an adapter provides: hooks, a backend, its profiler, a rank
recorder                   what an adapter calls: step(), saving(), compiling(), waiting(), note()
lifecycle, active          starting, stopping, forking and exiting; the process's state
endings, termination       exceptions and exits that end the script; SIGTERM
patching, importing        getting hooks into a framework's functions
guard, recovery            letting the script's exceptions through, and going on after one
steps, saves               the step or save that is under way
save_hook, wait_hook       hooks that suit any framework
schedule, capture          when to trace a step, and doing so with the backend's profiler
xla_profiler               when XLA's profiler may be stopped
allowance                  how much time tracing may still take
owners, contents           which layer or variable an op belongs to; what a traced step ran
programs                   telling apart the models that train
sampler, frames            where Python is between steps
threads                    reading other threads' frames safely
input_workers              the code that makes input, also in other processes
lines, activities          which of the user's lines runs at any time, and what it is doing
sources                    the text of those lines
options                    the options that the user's code has set
farewell                   the summary on a terminal
writer, journal            the background thread, and the queue of records
log_file, event_file       the bytes on disk
starting                   where the log is until the log directory may be written to
chatter                    keeping a profiler's progress lines off standard error
footprint, overflow        the memory that tracing has added, and ending a profile in time
"""

from . import chatter, clock, compiles, frames, owners
from .active import (
    add_backend,
    cannot_record,
    current,
    step_in_parts,
    stop_all_tracing,
    traced_step,
    use_backend,
)
from .active import get_backend as backend
from .adapter import Adapter, Backend, Notes, Profiler, Sign
from .compiles import Argument
from .contents import Contents, ModelNotes, Product, Shape
from .event_file import Record
from .frames_like_importlib_bootstrap import Call, Running
from .guard import guarded, let_through, uninterrupted
from .input_workers import as_input_worker, expect_input_workers
from .options import note_option, option_values, plain
from .owners import Owner, current_owner, owners_matter, owning
from .patching import Hooks, hide_from_compiler
from .recorder import Recorder
from .save_hook import SaveHook
from .saves import Save
from .settings import Settings
from .steps import Loop, Step
from .threads import locals_of
from .wait_hook import is_ahead, on_save_wait, on_wait
from .xla_profiler import XlaProfiler

__all__ = [
    "Adapter",
    "Argument",
    "Backend",
    "Call",
    "Contents",
    "Hooks",
    "Loop",
    "ModelNotes",
    "Notes",
    "Owner",
    "Product",
    "Profiler",
    "Record",
    "Recorder",
    "Running",
    "Save",
    "SaveHook",
    "Settings",
    "Shape",
    "Sign",
    "Step",
    "XlaProfiler",
    "add_backend",
    "as_input_worker",
    "backend",
    "cannot_record",
    "chatter",
    "clock",
    "compiles",
    "current",
    "current_owner",
    "expect_input_workers",
    "frames",
    "guarded",
    "hide_from_compiler",
    "is_ahead",
    "let_through",
    "locals_of",
    "note_option",
    "on_save_wait",
    "on_wait",
    "option_values",
    "owners",
    "owners_matter",
    "owning",
    "plain",
    "step_in_parts",
    "stop_all_tracing",
    "traced_step",
    "uninterrupted",
    "use_backend",
]
