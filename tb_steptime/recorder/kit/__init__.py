"""What adapters are built from. They use only the names that are exported here."""

from ..base import chatter, clock, frames
from ..base.active import add_backend, cannot_record, use_backend
from ..base.active import get_backend as backend
from ..base.backend import Backend, Datasets, Device, Graphs, Layers, Profiler
from ..base.framework import Framework, Sign, list_contents
from ..base.guard import entries, guarded, let_through, uninterrupted
from ..base.limits import free_bytes
from ..base.model import (
    BACKWARD,
    FORWARD,
    LOSS,
    METRICS,
    OPTIMIZER,
    UPDATE,
    Holding,
    ModelNotes,
    Owner,
    Product,
    Record,
    Shape,
)
from ..base.process import schedulable_cores
from ..base.settings import Settings
from ..base.threads import locals_of
from ..log.contents import Contents, censuses
from ..log.journal import Journal
from ..session import (
    Notes,
    Recorder,
    current,
    step_in_parts,
    stop_all_tracing,
    traced_step,
    training,
)
from ..timing.collectives import Entry
from ..timing.sampling.inputs import expect_input_workers
from ..timing.save import Save
from ..timing.step import Loop, Step
from . import arrays, compiles, leading, owners, seeds, witness
from .compiles import Argument
from .frames_like_importlib_bootstrap import Call, Running
from .options import (
    note_default_threads,
    note_option,
    note_threads,
    noting,
    option_values,
    plain,
    remember,
)
from .owners import current_owner, owners_matter, owning
from .patching import Adapter, Hooks, hide_from_compiler
from .save_hook import SaveHook
from .step_hooks import drop_step_in_parts, is_ahead, on_input_worker, on_save_wait, on_wait
from .xla_profiler import XlaProfiler
