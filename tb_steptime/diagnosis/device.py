"""An accelerator that is idle, or slower than it could be."""

from __future__ import annotations

import re
from collections.abc import Iterator

from polars import col

from ..analysis import layers
from ..analysis.loaders import slowest_loader
from ..analysis.selection import LENGTH, sample
from ..analysis.steps import known_steps, typical_step
from ..frameworks import remedies as fixes
from ..frameworks.torch.remedies import device
from ..ledger.build import TRAINING
from ..ledger.samples import line_texts
from ..model import records, units
from ..model.rows import ROW_OF_CATEGORY
from ..remedies.fix import Fix
from ..store.run import Run
from .claims import Books
from .finding import Cause, Focus, info_unless
from .heavy import in_ops

_READS = re.compile(r"\.(item|tolist|cpu)\(\)|\bfloat\(")
_IDLE = 0.3
_PRODUCTS = 0.5
_BUSY = 0.6  # of a step; a GPU that is mostly idle gains nothing
_TENSOR_CORES, _BFLOAT16 = 7, 8  # CUDA's compute capability


def unpinned_copies(run: Run, books: Books) -> Iterator[Cause]:
    """Batches go to the GPU from memory that is not pinned, so each copy is slow and blocks."""
    if run.framework != "torch":
        return
    table = layers.table(run, inside=ROW_OF_CATEGORY["copy"])
    wall = sum(row.wall_us for row in table.rows if "HtoD (Pageable" in row.name)
    loader, claim = slowest_loader(run), in_ops(books.nothing, wall)
    if not wall or (loader and loader.pinned):
        return
    yield Cause(
        subject="copies to the GPU",
        summary=f"Copies from unpinned memory take about {claim}.",
        claim=claim,
        where=loader.where if loader else None,
        evidence=f"They take {units.duration(wall / 1e6)} in a traced step, and no kernel of that "
        "step can start before them. The cost is extrapolated from the traced steps.",
        focus=Focus("timeline"),
        fix=device.for_unpinned(loader),
    )


def device_sync(run: Run, books: Books) -> Iterator[Cause]:
    """The loop reads a value from the GPU in every step, so the host can never run ahead of it."""
    busy = sample(run).windows["device_busy"].drop_nulls()
    if run.framework != "torch" or busy.is_empty():
        return
    texts, rows = line_texts(run), TRAINING & col.part.is_in(["compute", "input", "python"])
    reads = rows & col.where.is_in([where for where, text in texts.items() if _READS.search(text)])
    top = books.take(reads).top()
    if top is None or top.where is None:
        return
    # Without the read, the host would launch the next step during this wait.
    idle = books.take(rows, keep=float(busy.sum()) / len(busy) * known_steps(run) / 1e9).seconds
    claim = books.take(rows & col.where.eq_missing(top.where), most=idle)
    yield Cause(
        subject=top.where,
        summary=f"{top.where} waits for the GPU, which then waits for the next step. That costs at "
        f"most {claim}.",
        evidence=f"The stack samples show {units.duration(top.seconds)} at `{texts[top.where]}`. "
        f"The GPU is idle for {units.duration(idle)}, extrapolated from the traced steps.",
        claim=claim,
        where=top.where,
        focus=Focus("timeline"),
        fix=device.for_syncs(top.where),
    )


def accelerator_idle(run: Run, books: Books) -> Iterator[Cause]:
    """An accelerator waits for its host, or for copies."""
    windows = sample(run).windows.drop_nulls("device_busy")
    if windows.is_empty():
        return
    length = windows.select(LENGTH.mean()).item()
    busy = float(windows["device_busy"].sum()) / len(windows)
    # Tracing slows the host but not the kernels, so compare with the untraced step time.
    step = min(length, typical_step(run) or length)
    sent = (run.traffic[one].exposed for one in windows["window"] if one in run.traffic)
    in_collectives = min(sum(sent) / len(windows), max(step - busy, 0))
    step, length = step - in_collectives, length - in_collectives
    if step - busy < _IDLE * (step + in_collectives):
        return
    steps = int(run.main_steps["count"].sum())
    rows = col.part.is_in(["compute", "input"]) & (
        col.during.fill_null(run.kind).eq_missing(run.kind)
    )
    claim = books.take(rows, keep=busy * steps / 1e9, most=(step - busy) * steps / 1e9)
    table = layers.table(run)
    wall = {row.name: row.wall_us * 1000 for row in table.rows}
    copies, sending, waiting = (
        wall.get(ROW_OF_CATEGORY[name], 0) for name in ("copy", "communication", "input")
    )
    sending -= in_collectives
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
    share = (step - busy) / (step + in_collectives)
    unit = "a step" if sample(run).has_steps else "a capture without step markers"
    warmup = windows["warmup"].all()
    yield Cause(
        subject=subject,
        summary=f"The accelerator is idle {units.percent(share)} of {unit}, waiting on {subject}.",
        claim=claim,
        severity=info_unless(not warmup and len(windows) >= 2),
        evidence=f"Kernels ran for {units.duration(busy / 1e9)} of "
        f"{units.duration(step / 1e9)}{' outside collectives' if in_collectives else ''}"
        f"{' in a warm-up step' if warmup else ''}. A traced step has "
        f"{kernels:,.0f} kernels and copies; the copies take {units.duration(copies / 1e9)}. The "
        f"cost is extrapolated to {units.counted(steps, 'step')}.",
        fix=Fix(fix, code),
        focus=Focus("timeline", run.seconds(windows["start"][-1]), run.seconds(windows["end"][-1])),
    )


def float32(run: Run, books: Books) -> Iterator[Cause]:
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
