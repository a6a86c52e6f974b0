"""The table of findings. `docs/findings.md` is made from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from ..analysis.selection import sample
from ..ledger.samples import has_lines
from ..store.run import Run
from . import (
    compiles,
    contrast,
    device,
    ending,
    growth,
    heavy,
    idle,
    input,
    memory,
    ranks,
    repeat,
    saves,
    share,
)
from .bars import MOST, MUCH, WASTE, Bar
from .finding import Find

FEWEST_STEPS = 12
Mechanism = Literal["ending", "repeat", "share", "idle", "heavy", "contrast"]
_NEEDS: dict[str, tuple[Callable[[Run], object], str, str]] = {
    "steps": (lambda run: len(run.main_steps) >= FEWEST_STEPS, "too few step times", "more steps"),
    "recorder": (lambda run: run.recorded, "not recorded", "`tb-steptime record`"),
    "samples": (has_lines, "no samples of your lines", "samples of your lines"),
    "traces": (lambda run: len(sample(run).windows), "no traced step", "a traced step"),
    "GPU": (lambda run: run.windows["device_busy"].count(), "no GPU trace", "a GPU trace"),
    "workers": (
        lambda run: len(run.processes) > len(run.main_processes),
        "no other worker",
        "a second rank",
    ),
}
NEEDED = {reason: needed for _, reason, needed in _NEEDS.values()}
"""For each reason why a check could not run, what it would take."""
_NOTABLE = WASTE._replace(is_always_told=True)
_LINES, _OPS, _BOTH = "recorder samples", "recorder traces", "recorder samples traces"


class Remedy(NamedTuple):
    mechanism: Mechanism
    find: Find
    needs: str
    cause: str
    bar: Bar | None = MUCH
    """None if it is not graded by its share."""

    def lacking(self, run: Run) -> str | None:
        needs = map(_NEEDS.__getitem__, self.needs.split())
        return next((reason for has, reason, _ in needs if not has(run)), None)


# fmt: off
REMEDIES = {
    "crash": Remedy("ending", ending.crash, "recorder",
        "a process raised an exception or was killed; Ctrl-C and SIGTERM are `info`",
        None),
    "stuck": Remedy("ending", ending.stuck, "recorder",
        "a process [made no progress](hangs.md) until it was stopped, or makes none now",
        None),
    "straggler": Remedy("contrast", ranks.straggler, "workers",
        "the other ranks [wait for one](ranks.md), or for one host", _NOTABLE),
    "gradient-syncs": Remedy("repeat", ranks.gradient_syncs, "recorder workers",
        "DDP all-reduces the gradients after each micro-batch of a step", WASTE),
    "graph-growth": Remedy("contrast", growth.graph, "recorder",
        "one line keeps adding to a graph or a dataset, or models pile up in one graph", _NOTABLE),
    "kept-graphs": Remedy("contrast", growth.autograd_graph, "recorder",
        "past steps' autograd graphs are kept, and cost time or memory", WASTE),
    "anomaly-detection": Remedy("share",
        share.of("Anomaly detection", "checking", share.for_anomalies, apart=False), _LINES,
        "autograd's anomaly detection is on; its checks for NaN are not in the cost", WASTE),
    "retracing": Remedy("repeat", compiles.retracing, "recorder",
        "one line traces or compiles a function 4 times or more", WASTE),
    "shape-compiles": Remedy("repeat", compiles.new_shapes, _LINES,
        "XLA compiles for 4 shapes or more", MUCH._replace(is_always_told=True)),
    "rebuilt-model": Remedy("repeat", repeat.models, _LINES,
        "one line builds, compiles and trains 10 or more models of one size", MOST),
    "slow-first-save": Remedy("contrast", saves.slow_first_save, "recorder",
        "the first save or load takes over 4 times as long as later ones",
        None),
    "call-setup": Remedy("repeat", repeat.calls, _LINES,
        "repeated calls of `predict`, `evaluate`, `fit` or a load spend most time on set-up"),
    "save-overhead": Remedy("share", saves.save_overhead, "recorder",
        "saves are too frequent or too slow; the cost is their time above 5%", WASTE),
    "summaries": Remedy("share", share.summaries, _LINES,
        "writing summaries, logs and the progress bar"),
    "list-conversion": Remedy("share",
        share.of("Converting a list", "converting", share.for_conversion, apart=True), _LINES,
        "one call converts between Python lists and arrays or tensors"),
    "garbage-collection": Remedy("share",
        share.of("Garbage collection", "collecting", share.for_collection, apart=False), _LINES,
        "Python collects garbage, by itself or when told to"),
    "copies": Remedy("share", share.of("Copying", "copying", share.for_copies, apart=True), _LINES,
        "one call copies or joins arrays, outside the model's ops"),
    "iterator-restarts": Remedy("repeat", input.iterator_restarts, _LINES,
        "iterators are dropped and made anew before half of their data is read"),
    "worker-restarts": Remedy("repeat", input.worker_restarts, "recorder",
        "a `DataLoader` starts its workers 3 times or more"),
    "input-bound": Remedy("share", input.input_bound, "traces",
        "steps wait for input, and still do in the second half of the run", Bar(0.15, 1)),
    "too-many-threads": Remedy("idle", idle.threads, "recorder",
        "the ops have more threads than there are cores, and the training thread waits for one"),
    "model-splitting": Remedy("idle", idle.model_splitting, _BOTH,
        "`nnx.jit` walks the model in Python in every step, without `nnx.cached_partial`"),
    "eager-execution": Remedy("idle", idle.eager_execution, _BOTH,
        "in TensorFlow or JAX, a step or its update runs op by op"),
    "example-loop": Remedy("idle", idle.example_loop, _BOTH,
        "`tf.map_fn` runs tiny ops in the step", MOST),
    "tiny-ops": Remedy("idle", idle.tiny_ops, _BOTH,
        "in PyTorch, the heaviest layer runs over 1,000 tiny ops in a step", MOST),
    "python-op": Remedy("heavy", heavy.python_op, "traces",
        "a `py_function` in the step", MOST),
    "step-overhead": Remedy("idle", idle.step_overhead, _OPS,
        "on a CPU, `fit`'s batches are so small that calling a step outweighs its ops"),
    "padding": Remedy("heavy", heavy.padding, _OPS,
        "in PyTorch, batches are longer than their longest sequence", MOST),
    "slow-dtype": Remedy("heavy", heavy.slow_dtype, _BOTH,
        "a half-precision policy on a CPU where float32 is faster", _NOTABLE),
    "dense-update": Remedy("heavy", heavy.dense_update, _OPS,
        "the optimizer updates every row of an embedding of 1 M parameters or more", MOST),
    "slow-op": Remedy("heavy", heavy.ops, "traces",
        "a line's ops take 5 times as long as their FLOPs and sizes should need",
        Bar(0.3, 1.5)),
    "python-in-step": Remedy("idle", idle.python_in_step, _LINES,
        "a call of yours inside the step takes time in Python"),
    "epoch-overhead": Remedy("share", share.between_epochs, _LINES,
        "the trainer's own work between many short epochs", Bar(0.6, 1.5)),
    "unpinned-copies": Remedy("heavy", device.unpinned_copies, "GPU",
        "in PyTorch, batches go to the GPU from memory that is not pinned", WASTE),
    "device-sync": Remedy("idle", device.device_sync, f"{_LINES} GPU",
        "in PyTorch, a line reads a value from the GPU, as `.item()` does, which leaves it idle"),
    "python-gap": Remedy("share", share.between_steps, "recorder",
        "a call or a callback takes time between the steps"),
    "evaluation-overhead": Remedy("share", share.evaluation, "recorder",
        "evaluating between training steps", MOST),
    "accelerator-idle": Remedy("idle", device.accelerator_idle, "GPU",
        "the GPU runs no kernel for 30% of a step", WASTE),
    "slowdown": Remedy("contrast", contrast.slowdown, "steps",
        "steps end 1.4 times slower than they began", WASTE),
    "stalls": Remedy("contrast", contrast.stalls, "steps",
        "a few steps take 10 times as long as usual, and over 1 s", Bar(0.2, 5)),
    "memory-growth": Remedy("contrast", memory.growth, "recorder",
        "resident memory rises by at least 10% and 100 MB, and is still rising at the end",
        None),
    "slow-line": Remedy("share", share.once, "recorder",
        "one line takes 20% of the run, before or after training; never a fault",
        None),
    "repeated-work": Remedy("heavy", heavy.repeated_work, _OPS,
        "frozen or augmentation layers take 30% of a step; never a fault",
        None),
    "float32": Remedy("heavy", device.float32, "recorder GPU",
        "in PyTorch, float32 products take half of a busy GPU with tensor cores; never a fault",
        None),
    "hot-layer": Remedy("heavy", heavy.hot_layer, "traces",
        "the layers and op types that dominate; never a fault",
        None),
}
"""By id. They claim in this order: a cause comes before what it also shows up as."""
# fmt: on
