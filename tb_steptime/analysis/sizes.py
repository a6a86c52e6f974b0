"""How large the layers of some traced steps are: parameters, outputs, FLOPs and the batch."""

from __future__ import annotations

from statistics import mean
from typing import NamedTuple

import polars as pl

from ..model.ops import Phase
from ..model.records import LayerFacts
from ..model.roles import Role
from ..store.contexts import Context
from ..store.run import Run
from .selection import Sample, totals_of

_EMBEDDINGS = ("Embedding", "Embed")


class StepSize(NamedTuple):
    batch: int | None = None
    """The most common number of examples in a step."""
    examples: float | None = None
    tokens: float | None = None
    """Means over the steps."""
    lengths_vary: bool = False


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
        counted = op_flops(run, chosen, (Phase.FORWARD,))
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


def op_flops(run: Run, chosen: Sample, phases: tuple[Phase, ...]) -> pl.DataFrame:
    """By window and op, from the shapes in the trace. An unknown count is null."""
    ops = run.ops.with_row_index("op").filter(pl.col("flops") != 0, pl.col("phase").is_in(phases))
    if ops.is_empty():
        return run.flops.clear().with_columns(type=pl.lit(""))
    # A kernel repeats the FLOPs of the op that launched it. One without an op has none to count.
    is_own = pl.col("op").is_in(ops.filter(pl.col("flops") < 0)["op"].implode())
    ran = totals_of(run, chosen.windows).filter(
        pl.col("role").is_in([Role.OP, Role.LAUNCH]) | ((pl.col("role") == Role.KERNEL) & is_own)
    )
    flops = pl.when(pl.col("flops") > 0).then(pl.col("flops").cast(pl.Float64) * pl.col("count"))
    joined = ran.join(ops.lazy().select("op", "layer", "type", "flops"), on="op")
    return joined.select("window", "layer", "type", flops=flops).collect()


def step_size(run: Run, steps: pl.DataFrame, windows: pl.DataFrame) -> StepSize:
    """From the steps' own counts, or else from what their fit was given, or their traces show."""
    each = steps.filter(pl.col("examples") > 0).select(
        pl.col("examples", "tokens") / pl.col("count")
    )
    if len(each):
        lengths = (each["tokens"] / each["examples"]).unique()
        return StepSize(
            round(each["examples"].mode().sort()[-1]),
            each.select(pl.mean("examples")).item(),
            each.select(pl.mean("tokens")).item() or None,
            len(lengths) > 1,
        )
    numbers = set(steps["fit"].unique())
    stated = {fit.batch_size for fit in run.fits if fit.number in numbers} - {None}
    contexts = [run.contexts[at] for at in windows["context"]]
    shaped = pl.Series([one.batch_size for one in contexts], dtype=pl.Int64)
    seen = windows["batch_size"].fill_null(shaped).drop_nulls().mode().sort().tail(1)
    sizes = stated or set(seen)
    size = sizes.pop() if len(sizes) == 1 else None
    found = [length for one in contexts if (length := _sequence_length(one, size))]
    return StepSize(size, size, size * mean(found) if size and found else None, len(set(found)) > 1)


def _sequence_length(context: Context, size: int | None) -> int | None:
    """The ids in an example, as the first embedding's output shows."""
    embeddings = (one for one in context.layers.values() if one.class_name in _EMBEDDINGS)
    shapes = (one.output_shape or () for one in embeddings)
    return next(
        (shape[1] for shape in shapes if len(shape) == 3 and shape[0] in (size, None)), None
    )
