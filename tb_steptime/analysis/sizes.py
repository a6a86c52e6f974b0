"""How large the layers of some traced steps are: parameters, outputs, FLOPs and the batch."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from ..model.ops import Phase
from ..model.records import LayerFacts
from ..model.roles import Role
from ..store.run import Run
from .selection import Sample, totals_of


class Flops(NamedTuple):
    """The FLOPs of a layer's forward pass. None if the size of one of its products is unknown."""

    usual: float | None
    """The median over the steps, so that an epoch's last, smaller batch has no effect."""
    mean: float | None


def layer_facts(run: Run, chosen: Sample) -> dict[str, LayerFacts]:
    contexts = chosen.windows["context"].value_counts().sort("count", "context")["context"]
    ranked = sorted(contexts, key=bool)  # the recorder's notes override what traces alone show
    return {path: one for at in ranked for path, one in run.contexts[at].layers.items()}


def layer_flops(run: Run, chosen: Sample) -> dict[str, Flops] | None:
    """Returns the FLOPs of each row that has any, or None if no step has FLOP counts."""
    counted = run.flops.filter(pl.col("window").is_in(chosen.windows["window"].implode()))
    if counted.is_empty():
        counted = _from_shapes(run, chosen)
    if counted.is_empty():
        return None
    flops = pl.col("flops")
    by_step = counted.group_by("layer", "window").agg(
        pl.when(flops.is_not_null().all()).then(flops.sum())
    )
    # Where functions take turns, as a GAN's do, a layer runs in only some of the steps.
    share = pl.len() / counted["window"].n_unique()
    found = by_step.group_by("layer").agg(usual=flops.median() * share, mean=flops.mean() * share)
    return {layer: Flops(usual, mean) for layer, usual, mean in found.iter_rows()}


def _from_shapes(run: Run, chosen: Sample) -> pl.DataFrame:
    ops = run.ops.with_row_index("op").filter(pl.col("flops") != 0, phase=Phase.FORWARD)
    if ops.is_empty():
        return run.flops.clear()
    ran = totals_of(run, chosen.windows).filter(pl.col("role").is_in([Role.OP, Role.LAUNCH]))
    flops = pl.when(pl.col("flops") > 0).then(pl.col("flops").cast(pl.Float64) * pl.col("count"))
    joined = ran.join(ops.lazy().select("op", "layer", "flops"), on="op")
    return joined.select("window", "layer", flops=flops).collect()


def batch_size(run: Run, windows: pl.DataFrame) -> int | None:
    """Returns the most common batch size among the given traced steps."""
    shaped = [run.contexts[at].batch_size for at in windows["context"]]
    sizes = windows["batch_size"].fill_null(pl.Series(shaped, dtype=pl.Int64)).drop_nulls()
    return int(sizes.mode().sort()[-1]) if len(sizes) else None
