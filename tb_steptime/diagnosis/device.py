"""An accelerator that is idle, or slower than it could be."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..analysis import layers
from ..analysis.loaders import slowest_loader
from ..analysis.selection import LENGTH, sample
from ..analysis.steps import coverage, known_steps, typical_step
from ..frameworks import remedies as fixes
from ..frameworks.torch.remedies import device
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.rows import ROW_OF_CATEGORY
from ..remedies.fix import Fix
from ..store.run import Run
from .cost import WORTH_TELLING, graded, in_steps, of_training, working_seconds
from .finding import Cause, Finding, Focus, explained

_COPYING = 0.1
_READS = re.compile(r"\.(item|tolist|cpu)\(\)|\bfloat\(")
_IDLE = 0.3
_CAUSES_OF_IDLING = ("input-bound", "straggler", "retracing", "device-sync", "unpinned-copies")
_PRODUCTS = 0.5
_BUSY = 0.6  # of a step; a GPU that is mostly idle gains nothing
_TENSOR_CORES, _BFLOAT16 = 7, 8  # CUDA's compute capability


def unpinned_copies(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """Batches go to the GPU from memory that is not pinned, so each copy is slow and blocks."""
    if run.framework != "torch":
        return
    table = layers.table(run, inside=ROW_OF_CATEGORY["copy"])
    wall = sum(row.wall_us for row in table.rows if "HtoD (Pageable" in row.name)
    loader, cost = slowest_loader(run), in_steps(run, wall)
    if cost < WORTH_TELLING or wall < _COPYING / 2 * table.step_us or (loader and loader.pinned):
        return
    yield Cause(
        subject="copies to the GPU",
        summary=f"Copies from unpinned memory take {units.percent(wall / table.step_us)} of a "
        f"step, about {units.duration(cost)} in all.",
        cost=of_training(run, cost, least_share=_COPYING),
        where=loader.where if loader else None,
        evidence=f"They take {units.duration(wall / 1e6)} in a traced step, and no kernel of that "
        "step can start before them. The cost is extrapolated from the traced steps.",
        focus=Focus("timeline"),
        fix=device.for_unpinned(loader),
    )


def device_sync(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """The loop reads a value from the GPU in every step, so the host can never run ahead of it."""
    busy = sample(run).windows["device_busy"].drop_nulls()
    if run.framework != "torch" or busy.is_empty():
        return
    # Use the raw samples: the time budget assigns this wait to the step being waited for.
    texts, waits = line_texts(run), Counter[str]()
    for row in (row for record in run.records(records.Lines) for row in record.rows):
        if row.during in ("train", "gap") and _READS.search(texts.get(row.where or "", "")):
            waits[row.where or ""] += row.ns
    others = float(run.steps.filter(run.steps["kind"] != "train")["duration"].sum()) / 1e9
    idle = working_seconds(run) - others - float(busy.sum()) / len(busy) * known_steps(run) / 1e9
    idle -= explained(earlier, "save-overhead", "retracing")
    for where, ns in waits.most_common(1):
        # Without the read, the host would launch the next step during this wait.
        cost = graded(run, min(ns / 1e9, idle), least_share=0.15, least_s=2)
        if cost.is_small:
            return
        yield Cause(
            subject=where,
            summary=f"{where} waits for the GPU, which then waits for the next step. That costs at "
            f"most {cost} of the training time.",
            cost=cost,
            where=where,
            evidence=f"The stack samples show {units.duration(ns / 1e9)} at `{texts[where]}`. The "
            f"GPU is idle for {units.duration(idle)}, extrapolated from the traced steps.",
            focus=Focus("timeline"),
            fix=device.for_syncs(where),
        )


def accelerator_idle(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """An accelerator waits for its host, or for copies."""
    windows = sample(run).windows.drop_nulls("device_busy")
    if windows.is_empty():
        return
    length = windows.select(LENGTH.mean()).item()
    busy = float(windows["device_busy"].sum()) / len(windows)
    # Tracing slows the host but not the kernels, so compare with the untraced step time.
    step = min(length, typical_step(run) or length)
    steps = known_steps(run) * coverage(run)
    cost = (step - busy) * steps / 1e9
    if step - busy < _IDLE * step or explained(earlier, *_CAUSES_OF_IDLING) > cost / 2:
        return
    table = layers.table(run)
    wall = {row.name: row.wall_us * 1000 for row in table.rows}
    copies, sending, waiting = (
        wall.get(ROW_OF_CATEGORY[name], 0) for name in ("copy", "communication", "input")
    )
    kernels = sum(row.kernels for row in table.rows)
    code = None
    if copies >= max(sending, waiting, (length - busy) / 3):
        subject = "copies"
        fix = (
            "Keep data on the device: prefetch batches to it, copy smaller dtypes, and fetch fewer "
            "results."
        )
        code = fixes.of(run).copies_code
    elif max(sending, waiting) >= (length - busy) / 2:
        subject = "communication" if sending > waiting else "input"
        fix = f"Overlap {subject} with compute, or give each step more work with a larger batch."
    else:
        subject = "the host"
        fix = (
            "Give the device more work per launch: larger batches, fused kernels, several steps "
            "per call."
        )
        code = fixes.of(run).for_launches(run)
    share = (step - busy) / step
    unit = "a step" if sample(run).has_steps else "a capture without step markers"
    warmup = windows["warmup"].all()
    yield Cause(
        subject=subject,
        summary=f"The accelerator is idle {units.percent(share)} of {unit}, waiting on {subject}.",
        cost=of_training(run, cost, _IDLE / 2).fault_only_if(not warmup and len(windows) >= 2),
        evidence=f"Kernels ran for {units.duration(busy / 1e9)} of "
        f"{units.duration(step / 1e9)}{' in a warm-up step' if warmup else ''}. A traced step has "
        f"{kernels:,.0f} kernels and copies; the copies take {units.duration(copies / 1e9)}. The "
        f"cost is extrapolated to {units.counted(round(steps), 'step')}.",
        fix=Fix(fix, code),
        focus=Focus("timeline", run.seconds(windows["start"][-1]), run.seconds(windows["end"][-1])),
    )


def float32(run: Run, earlier: Sequence[Finding]) -> Iterator[Cause]:
    """A busy GPU with tensor cores multiplies in float32. It may be intended, so is no fault."""
    gpus = (one.values for one in run.records(records.Option) if one.name == "gpu")
    told = (gpu.get("capability") for gpu in gpus if gpu.get("tensor_cores", True))
    capability = next((value for value in told if type(value) is int), 0)
    rows, busy = layers.table(run).rows, sample(run).windows["device_busy"].drop_nulls()
    whole = sum(row.op_us for row in rows)
    if capability < _TENSOR_CORES or not whole or busy.is_empty():
        return
    products = [row for row in rows if row.flops and row.dtype == "float32"]
    share = sum(row.forward_us + row.backward_us for row in products) / whole
    if share < _PRODUCTS or float(busy.sum()) / len(busy) < _BUSY * typical_step(run):
        return
    yield Cause(
        subject="float32",
        summary=f"Matrix products in float32 take {units.percent(share)} of the GPU's time, and "
        "this GPU has tensor cores for half precision.",
        evidence=f"{units.counted(len(products), 'layer')} with matrix products or convolutions "
        f"output float32, such as `{products[0].name}`. The saving from half precision was not "
        "measured.",
        focus=Focus("layers", layer=products[0].name),
        fix=device.for_float32(capability >= _BFLOAT16),
    )
