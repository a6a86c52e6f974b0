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
        "a process [made no progress](#hangs) at its end",
        None),
    "straggler": Remedy("contrast", ranks.straggler, "workers",
        "the other ranks [wait for one](ranks.md#the-late-rank), or for one host", _NOTABLE),
    "gradient-syncs": Remedy("repeat", ranks.gradient_syncs, "recorder workers",
        "DDP all-reduces the gradients after each micro-batch of a step", WASTE),
    "graph-growth": Remedy("contrast", growth.graph, "recorder",
        "one line adds to a graph or dataset in 3 passes, or 3 models share a graph", _NOTABLE),
    "kept-graphs": Remedy("contrast", growth.autograd_graph, "recorder",
        "past steps' autograd graphs lengthen each backward pass, or hold 100 MB", WASTE),
    "anomaly-detection": Remedy("share",
        share.of("Anomaly detection", "checking", share.for_anomalies, apart=False), _LINES,
        "autograd stores a stack for each op; its checks for NaN are not counted", WASTE),
    "retracing": Remedy("repeat", compiles.retracing, "recorder",
        "one line traces or compiles a function 4 times or more", WASTE),
    "shape-compiles": Remedy("repeat", compiles.new_shapes, _LINES,
        "XLA compiles for 4 shapes or more", MUCH._replace(is_always_told=True)),
    "rebuilt-model": Remedy("repeat", repeat.models, _LINES,
        "one line trains 10 models of one size, and each is built and compiled anew", MOST),
    "slow-first-save": Remedy("contrast", saves.slow_first_save, "recorder",
        "a first save or load takes 4 times the later ones, and 10 s more (1 s, with new fetches)",
        None),
    "call-setup": Remedy("repeat", repeat.calls, _LINES,
        "a line calls `predict`, `evaluate` or `fit` 10 times (an Estimator, or a load of one "
        "file, 5 times), and set-up takes longer than the steps"),
    "save-overhead": Remedy("share", saves.save_overhead, "recorder",
        "8 saves that take 2 s, or fewer that take 10 s; the cost is the part above 5%", WASTE),
    "summaries": Remedy("share", share.summaries, _LINES,
        "summaries and loggers, with the progress bar"),
    "list-conversion": Remedy("share",
        share.of("Converting a list", "converting", share.for_conversion, apart=True), _LINES,
        "one call converts between Python lists and arrays or tensors"),
    "garbage-collection": Remedy("share",
        share.of("Garbage collection", "collecting", share.for_collection, apart=False), _LINES,
        "Python collects garbage, by itself or when told to"),
    "copies": Remedy("share", share.of("Copying", "copying", share.for_copies, apart=True), _LINES,
        "one call copies or joins arrays, outside the model's ops"),
    "iterator-restarts": Remedy("repeat", input.iterator_restarts, _LINES,
        "3 iterators or more are dropped before half of their data is read"),
    "worker-restarts": Remedy("repeat", input.worker_restarts, "recorder",
        "a `DataLoader` starts its workers 3 times or more"),
    "input-bound": Remedy("share", input.input_bound, "traces",
        "steps wait for input, and still do in the second half of the run", Bar(0.15, 1)),
    "too-many-threads": Remedy("idle", idle.threads, "recorder",
        "the ops have more threads than there are cores, and the training thread waits for one"),
    "model-splitting": Remedy("idle", idle.model_splitting, _BOTH,
        "`nnx.jit` walks the model in Python in every step, without `nnx.cached_partial`"),
    "eager-execution": Remedy("idle", idle.eager_execution, _BOTH,
        "in TensorFlow or JAX, an update runs op by op, or a whole step does and loses 40%"),
    "example-loop": Remedy("idle", idle.example_loop, _BOTH,
        "`tf.map_fn` runs tiny ops in the step", MOST),
    "tiny-ops": Remedy("idle", idle.tiny_ops, _BOTH,
        "in PyTorch, the heaviest layer runs 1,000 ops in a step, of under 30 µs each", MOST),
    "python-op": Remedy("heavy", heavy.python_op, "traces",
        "a `py_function` in the step", MOST),
    "step-overhead": Remedy("idle", idle.step_overhead, _OPS,
        "on a CPU, a step of `fit` on 8 examples or fewer takes three times as long as its ops"),
    "padding": Remedy("heavy", heavy.padding, _OPS,
        "in PyTorch, batches are longer than their longest sequence", MOST),
    "slow-dtype": Remedy("heavy", heavy.slow_dtype, _BOTH,
        "a half-precision policy on a CPU where float32 is faster", _NOTABLE),
    "dense-update": Remedy("heavy", heavy.dense_update, _OPS,
        "the optimizer updates every row of an embedding of 1 M parameters or more", MOST),
    "slow-op": Remedy("heavy", heavy.ops, "traces",
        "any line's ops take 5 times what their FLOPs and sizes need at this run's rates",
        Bar(0.3, 1.5)),
    "python-in-step": Remedy("idle", idle.python_in_step, _LINES,
        "any call inside the step that runs no op; or from 45%, any of your own but a layer"),
    "epoch-overhead": Remedy("share", share.between_epochs, _LINES,
        "the trainer's own work between 50 epochs or more", Bar(0.6, 1.5)),
    "unpinned-copies": Remedy("heavy", device.unpinned_copies, "GPU",
        "in PyTorch, batches go to the GPU from memory that is not pinned", WASTE),
    "device-sync": Remedy("idle", device.device_sync, f"{_LINES} GPU",
        "in PyTorch, a line reads a value from the GPU, as `.item()` does, which leaves it idle"),
    "python-gap": Remedy("share", share.between_steps, "recorder",
        "any call or callback between the steps; or all of them together, from 45%"),
    "evaluation-overhead": Remedy("share", share.evaluation, "recorder",
        "evaluating between training steps", MOST),
    "accelerator-idle": Remedy("idle", device.accelerator_idle, "GPU",
        "no kernel runs for 30% of a step, in two steps that are not warm-up", WASTE),
    "slowdown": Remedy("contrast", contrast.slowdown, "steps",
        "steps end 1.4 times slower than they began", WASTE),
    "stalls": Remedy("contrast", contrast.stalls, "steps",
        "up to a fifth of the steps each take 10 times the usual, and 1 s more", Bar(0.2, 5)),
    "memory-growth": Remedy("contrast", memory.growth, "recorder",
        "memory rises by 10% and 100 MB (300 MB within 30 s), and is still rising at the end",
        None),
    "slow-line": Remedy("share", share.once, "recorder",
        "one line takes 20% of the run and 2 s, before or after training; never a fault",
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
