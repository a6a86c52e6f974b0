"""Is this speed normal? The model's FLOP/s, and their share of the device's peak."""

from __future__ import annotations

from collections import Counter

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ..analysis import layers
from ..analysis.selection import sample
from ..analysis.sizes import op_flops
from ..analysis.steps import known_steps
from ..dialects.lanes import is_stream
from ..ledger.budget import budget
from ..model import records, units
from ..model.accelerators import published_peak
from ..model.ops import Phase
from ..store.run import Run, remembered

_FLAG = "`report --peak-flops` gives one."


class Speed(Struct, frozen=True, kw_only=True):
    """Of one rank. What is not known is None."""

    step_flops: float | None = None
    basis: str | None = None
    """"counted", or "estimated" where the backward pass is taken as twice the forward pass."""
    flops_per_s: float | None = None
    """Over the whole run."""
    compute_flops_per_s: float | None = None
    device: str | None = None
    dtype: str | None = None
    peak_flops_per_s: float | None = None
    mfu: float | None = None
    compute_mfu: float | None = None
    note: str = ""


@remembered
def speed(run: Run) -> Speed:
    flops, basis, unknown = _step_flops(run)
    parts = budget(run)
    if not flops:
        return Speed(note=f"The FLOPs of {unknown} are not known." if unknown else "")
    about = "counted from the shapes of its matrix products, convolutions and attention"
    about += ", with the backward pass estimated as twice the forward pass" * (basis == "estimated")
    note = f"A step has {'at least ' * bool(unknown)}{units.flops(flops)}, {about}."
    found = Speed(step_flops=flops, basis=basis, note=note)
    is_timed = all(process.basis != "traced" for process in run.main_processes)
    if not is_timed or run.main_steps["model"].n_unique() > 1 or not parts.seconds("compute"):
        return found
    done = flops * (known_steps(run) - int(run.main_steps.filter("lost")["count"].sum()))
    whole, alone = done / parts.total_s, done / parts.seconds("compute")
    note += (
        f" That is {units.flops(whole)}/s over the whole run, and {units.flops(alone)}/s in "
        f"compute alone{', on each rank' * (len(run.ranks) > 1)}."
    )
    found = replace(found, flops_per_s=whole, compute_flops_per_s=alone, note=note)
    if unknown:
        return replace(
            found, note=f"{note} The FLOPs of {unknown} are not known, so no share of a peak is."
        )
    return _with_share(run, found, whole, alone)


def _step_flops(run: Run) -> tuple[float | None, str, str | None]:
    """The mean of the traced steps, its basis, and the first op or layer that it lacks."""
    chosen = sample(run)
    if (
        not (chosen.steps and chosen.has_steps)
        or chosen.kind != run.kind
        or chosen.windows["cut"].count()
    ):
        return None, "", None
    if run.framework == "torch":
        ops = op_flops(run, chosen, (Phase.FORWARD, Phase.BACKWARD, Phase.OPTIMIZER))
        unknown = ops.filter(pl.col("flops").is_null())["type"].sort()
        return (
            float(ops["flops"].sum()) / chosen.steps,
            "counted",
            f"`{unknown[0]}`" if len(unknown) else None,
        )
    rows = [row for row in layers.table(run).rows if row.kind in ("layer", "compute")]
    forward = sum(row.flops or 0 for row in rows)
    lacking = (f"`{row.name}`" for row in rows if row.kind == "layer" and row.flops is None)
    times, basis = (3, "estimated") if run.kind == "train" else (1, "counted")
    return forward * times, basis, next(lacking, None) if forward else None


def _with_share(run: Run, found: Speed, whole: float, alone: float) -> Speed:
    gpus = [one.values for one in run.records(records.Option) if one.name == "gpu"]
    name = str(gpus[-1].get("model") or "") if gpus else ""
    dtype, is_convolution = _main_dtype(run)
    devices = len(
        {lane.device.partition("/stream:")[0] for lane in run.spans.lanes if is_stream(lane)}
    )
    has_tf32 = run.framework != "torch" or is_convolution or any(one.get("tf32") for one in gpus)
    published = published_peak(name, dtype or "", has_tf32) if devices < 2 else None
    found = replace(found, device=name or None, dtype=dtype)
    if run.peak_flops:
        peak, whose = run.peak_flops, "the peak that you gave"
    elif published:
        peak, whose = published[0], f"the {name}'s peak in {published[1]}, by {published[2]}"
    else:
        what = f"{devices} devices in one process" if devices > 1 else name or "this device"
        return replace(found, note=f"{found.note} No peak is known for {what}; {_FLAG}")
    shares = f"{units.percent(whole / peak)} and {units.percent(alone / peak)}"
    note = f"{found.note} They are {shares} of {units.flops(peak)}/s, {whose} (MFU)."
    return replace(
        found, peak_flops_per_s=peak, mfu=whole / peak, compute_mfu=alone / peak, note=note
    )


def _main_dtype(run: Run) -> tuple[str | None, bool]:
    """That of the outputs of the innermost layers with most FLOPs, and if they are convolutions."""
    rows = layers.table(run).rows
    outer = {row.name.rpartition("/")[0] for row in rows}
    weights: Counter[tuple[str | None, bool]] = Counter()
    for row in (row for row in rows if row.flops and row.name not in outer):
        weights[row.dtype, "Conv" in (row.type or "")] += int(row.flops or 0)
    return next((key for key, _ in weights.most_common(1)), (None, False))
