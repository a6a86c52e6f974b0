"""Ops that take far longer than their FLOPs and sizes need, at the rates of the run's other ops.

Kinds of op that are slow anyway, such as dropout and pooling, get an allowance. The optimizer's ops
are not judged.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import polars as pl
from msgspec import Struct

from ..model import units
from ..model.ops import Phase
from ..model.roles import Role
from ..model.rows import LOSS, METRICS, NO_LAYER
from ..store.run import Run, remembered
from .layers import COUNTED, ROLE, with_ops
from .selection import LENGTH, Sample, sample, totals_of
from .sizes import layer_facts, layer_flops, step_size

_SLOWER = 5
_LEAST_SHARE, _LEAST_US = 0.05, 500  # of a step
_NOTICEABLE = 0.002  # of a step, in one layer
_CALL_US = 10  # what even an op without work may take
_KEY = ["layer", "type", "phase", "where"]

_PRODUCT = r"(?i)conv($|[^e])|matmul|mm(Backward|$)|dot|einsum|linear|attention|rnn|lstm|gru"
_STREAMING = r"(?i)^(aten::)?(add|sub|mul|div|relu|lerp|addc...|square|sqrt|BiasAdd)(_|V2|Grad)?$"
_PICKS = r"^aten::(select|slice|narrow|index|index_select|gather)$"
# The trace has neither the size of their result, nor the work that is inside them.
_UNSIZED = (
    r"(?i)upsample|resize|repeat|expand|embedding|one_?hot|unfold|im2col|dist|pad|linalg_[^v]|fft"
    r"|svd|inverse|eig|cholesky|solve|grid_sample|ctc"
)
_OPAQUE = r"(?i)py_?func|call|Accumulate|Compiled|\(Python"  # they run code, and are no one op
_TORCH = r"^aten::|Backward\d$"
_PASSES = {
    r"dropout|rand|bernoulli|normal_|uniform|multinomial": 30,
    r"pool|reduce.window|select.and.scatter|attention|fusion": 8,
    r"norm|softmax|entropy|loss|exp|log|erf|tanh|sigmoid|[egi]lu|mish|softplus|pow|sin|cos": 4,
    r"max|min|var|std|where|select$|mask|rnn|lstm|gru|apply|conv_transpose": 4,
}
"""How many times longer than an addition, or a product, some kinds of op ordinarily take."""
_SHAPE = re.compile(r"\[([\d, ]+)\]")

_IS_BESIDE = (
    pl.col("layer").is_in([LOSS, METRICS, NO_LAYER])
    & pl.col("is_op")
    & pl.col("type").str.contains(_UNSIZED)
)


class SlowOp(Struct, frozen=True):
    """All the ops of one type that one line issues in one layer."""

    layer: str
    type: str
    phase: str
    where: str | None
    wall_us: float
    """In a step."""
    needed_us: float
    """An estimate of what that work needs, or 0 if that is not known."""
    evidence: str


@remembered
def slow_ops(run: Run) -> list[SlowOp]:
    """The costliest come first."""
    chosen = sample(run)
    if not chosen.steps or not chosen.has_steps or not _is_typical(run, chosen):
        return []
    groups = _groups(run, chosen)
    step_us = chosen.windows.select(LENGTH.sum()).item() / chosen.steps / 1000
    # One line may issue an op in many layers.
    large = pl.sum("wall_us").over("type", "where") > max(_LEAST_SHARE * step_us, _LEAST_US)
    large &= pl.col("wall_us") > _NOTICEABLE * step_us
    quick = _quick_step(run, chosen, groups.filter(large | _IS_BESIDE))
    groups = groups.join(quick, on=_KEY, how="left", nulls_equal=True)
    judged = groups.filter(large, "is_sized", pl.col("phase") != Phase.OPTIMIZER).sort(_KEY)
    products, streams = (
        groups.filter(pl.col("type").str.contains(one)) for one in (_PRODUCT, _STREAMING)
    )
    rates = (
        _rate(products, "flops", 0.03),
        max(_rate(one, "own", 0.5) for one in (streams, products)),
    )
    steady = judged.filter(pl.col("seen") >= min(len(chosen.windows), 2))
    found = (_judge(one, *rates) for one in steady.iter_rows(named=True))
    slow = [*filter(None, found), *_beside_the_model(groups, large)]
    return sorted(slow, key=lambda one: -one.wall_us)


def _beside_the_model(groups: pl.DataFrame, large: pl.Expr) -> Iterator[SlowOp]:
    """Ops of unknown work in a loss or a metric, if their line outlasts all the layers."""
    passes = groups.filter(pl.col("phase") != Phase.OPTIMIZER)
    model_us = float(passes.filter(~pl.col("layer").str.starts_with("("))["wall_us"].sum())
    beside = passes.filter(_IS_BESIDE)
    outlasts = pl.min_horizontal("wall_us", "quick_us").sum().over("layer", "where") > model_us
    for op in beside.filter(outlasts, large, model_us > 0).sort(_KEY).iter_rows(named=True):
        evidence = (
            f"`{op['type']}` takes {units.duration(op['wall_us'] / 1e6)} of a traced step, for "
            "work that the trace does not count; the forward and backward passes of all layers "
            f"take {units.duration(model_us / 1e6)}."
        )
        yield _slow_op(op, 0, evidence)


def _is_typical(run: Run, chosen: Sample) -> bool:
    """One traced step shows no noise, so it must be about as long as the others."""
    if len(chosen.windows) > 1:
        return True
    others = run.main_steps.filter(traced=False, warmup=False)
    usual = others.select((pl.col("duration") / pl.col("count")).median()).item()
    return bool(usual and chosen.windows.select(LENGTH / pl.col("count")).item() < 1.5 * usual)


def _elements(shapes: str, flops: int) -> float:
    """Of an op's tensors, and of its result where a product or broadcasting makes that larger."""
    sizes = [[int(n) for n in re.findall(r"\d+", one)] for one in _SHAPE.findall(shapes)]
    total = float(sum(map(prod, sizes)))
    if len(sizes) < 2:
        return total
    if flops > 0:
        return total + flops / 2 / max(prod(sizes[1][1:]), 1)
    rank = max(map(len, sizes))
    axes = [
        set(axis) - {1} for axis in zip(*([1] * (rank - len(s)) + s for s in sizes), strict=True)
    ]
    return (
        total
        if any(len(axis) > 1 for axis in axes)
        else max(total, prod(map(sum, filter(None, axes))))
    )


def _groups(run: Run, chosen: Sample) -> pl.DataFrame:
    """By `_KEY`: the time, calls, FLOPs and elements in a step."""
    kind, count, flops, wall = pl.col("type"), pl.col("count"), pl.col("flops"), pl.col("wall_us")
    is_call = ROLE.is_in([Role.OP, Role.LAUNCH])
    ops = with_ops(
        run, chosen.by_op(run).filter(COUNTED | is_call), *_KEY, "category", "shapes", "flops"
    )
    ops = ops.filter(category="compute")
    each = pl.Series(
        [_elements(*row) for row in ops["shapes", "flops"].iter_rows()], dtype=pl.Float64
    )
    calls = count * is_call / chosen.steps
    # Picking parts out of a tensor again and again needs only one pass over it.
    passes = pl.when(kind.str.contains(_PICKS)).then(calls.clip(upper_bound=1)).otherwise(calls)
    groups = (
        ops.with_columns(each=each)
        .group_by(_KEY)
        .agg(
            wall_us=(pl.col("wall") * COUNTED).sum() / chosen.steps / 1000,
            calls=calls.sum(),
            flops=(flops.clip(lower_bound=0) * calls).sum(),
            elements=(pl.col("each") * passes).sum(),
            largest=pl.max("each"),
        )
    )
    by_layer = {row: one.mean for row, one in (layer_flops(run, chosen) or {}).items()}
    is_backward, is_product = pl.col("phase") == Phase.BACKWARD, kind.str.contains(_PRODUCT)
    is_forward, is_torch = pl.col("phase") == Phase.FORWARD, run.framework == "torch"
    share = wall / (wall * is_product).sum().over("layer", "phase", *["where"] * is_torch)
    if is_torch:  # a backward op has no shapes, but does twice the work of its line's forward ops
        forward = (flops * is_forward).sum().over("layer", "where")
        gradients = 2 * (pl.col("elements") * is_forward).sum().over("layer", "where")
        elements = pl.when(is_backward).then(gradients).otherwise("elements")
        own = pl.col("elements")
    else:  # the shapes may be those of the result alone, or missing
        outputs, weights = _sizes_of_layers(run, chosen)
        largest, calls = pl.max("largest").over("layer"), pl.col("calls")
        known = pl.max_horizontal(outputs.max(), weights)
        elements = pl.when(largest > 0).then(largest).otherwise(known) * calls
        own = (
            pl.when(largest > 0)
            .then("elements")
            .otherwise((outputs + weights) * is_product * is_forward * share)
        )
        forward = _by_layer(by_layer)
    inferred = (forward * (1 + is_backward) * share * is_product).fill_nan(0).fill_null(0)
    groups = groups.with_columns(
        flops=pl.when(flops > 0).then(flops).otherwise(inferred),
        own=own.fill_nan(0),
        elements=elements,
        is_op=~kind.str.contains(_OPAQUE) & (kind.str.contains(_TORCH) | (not is_torch)),
    )
    is_counted = pl.when(is_product).then(flops > 0).otherwise(pl.col("elements") > 0)
    return groups.with_columns(is_sized=pl.col("is_op") & ~kind.str.contains(_UNSIZED) & is_counted)


def _sizes_of_layers(run: Run, chosen: Sample) -> tuple[pl.Expr, pl.Expr]:
    """The elements in the output of each row's layer, and in its parameters."""
    facts, batch = (
        layer_facts(run, chosen),
        step_size(run, run.main_steps, chosen.windows).batch or 1,
    )
    outputs = {
        path: prod(n or batch for n in one.output_shape or ())
        for path, one in facts.items()
        if one.output_shape
    }
    weights = {path: one.parameters or 0 for path, one in facts.items()}
    return _by_layer(outputs), _by_layer(weights)


def _by_layer(values: Mapping[str, float | None]) -> pl.Expr:
    figures = {layer: float(value) for layer, value in values.items() if value}
    return pl.col("layer").replace_strict(figures, default=0.0, return_dtype=pl.Float64)


def _quick_step(run: Run, chosen: Sample, groups: pl.DataFrame) -> pl.DataFrame:
    """For some groups: the time that three quarters of the traced steps reach."""
    ops = run.ops.with_row_index("op").join(groups, _KEY, "semi", nulls_equal=True)["op"]
    is_wanted = pl.col("op").is_in(ops.implode())
    rows = totals_of(run, chosen.windows).filter(COUNTED, is_wanted).collect()
    steps = with_ops(run, rows, *_KEY).group_by(*_KEY, "window").agg(pl.sum("wall"))
    steps = steps.join(chosen.windows["window", "count"], on="window")
    each = pl.col("wall") / pl.col("count") / 1000
    return steps.group_by(_KEY).agg(quick_us=each.quantile(0.25, "lower"), seen=pl.len())


def _rate(groups: pl.DataFrame, work: str, share: float) -> float:
    """The work for each microsecond, in the ops that do a share of all that work most quickly."""
    rated = groups.filter(pl.col(work) > 0, pl.col("wall_us") > 0)
    rated = rated.select(work, rate=pl.col(work) / pl.col("wall_us")).sort("rate", descending=True)
    reached = rated.filter(pl.col(work).cum_sum() >= share * pl.sum(work))["rate"]
    return float(reached[0]) if len(reached) else 0


def _judge(op: dict[str, Any], flop_rate: float, rate: float) -> SlowOp | None:
    if not rate or (op["flops"] and not flop_rate):
        return None
    passes = next((n for kinds, n in _PASSES.items() if re.search(kinds, op["type"], re.I)), 1)
    work_us = op["elements"] / rate + (op["flops"] and op["flops"] / flop_rate)
    needed_us = passes * work_us + _CALL_US * op["calls"]
    if min(op["wall_us"], op["quick_us"]) < _SLOWER * needed_us:
        return None
    work = f"about {op['elements']:,.0f} numbers"
    if op["flops"]:
        work = (
            f"{units.flops(op['flops'])}, and other products reach {units.flops(flop_rate * 1e6)}/s"
        )
    calls = f" in {op['calls']:,.0f} calls" if op["calls"] >= 2 else ""
    evidence = (
        f"`{op['type']}` takes {units.duration(op['wall_us'] / 1e6)} of a traced step{calls} for "
        f"{work}; at the pace of this run's other ops, it would take about "
        f"{units.duration(needed_us / 1e6)}."
    )
    return _slow_op(op, needed_us, evidence)


def _slow_op(op: dict[str, Any], needed_us: float, evidence: str) -> SlowOp:
    phase = Phase(op["phase"]).name.lower()
    return SlowOp(op["layer"], op["type"], phase, op["where"], op["wall_us"], needed_us, evidence)
