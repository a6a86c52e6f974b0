"""Which layer takes the time and the memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from ..model.ops import Phase
from ..model.records import LayerFacts, Layers, Model
from ..model.roles import Role
from ..model.rows import IDLE, LOSS, METRICS, NO_LAYER, OPTIMIZER, PYTHON, is_layer, within
from ..store.run import Run, remembered
from .peak import Peak, peak_of
from .selection import LENGTH, WHOLE, Sample, Stretch, main_windows, sample, totals_of
from .sizes import Flops, layer_facts, layer_flops

Grouping = Literal["layer", "type", "class"]
ROLE = pl.col("role")
COUNTED = (ROLE == Role.OP) | (ROLE == Role.KERNEL)
_SHOWN = COUNTED | (ROLE == Role.LAUNCH) | (ROLE == Role.PYTHON)
UNKNOWN_CLASS = "(class not known)"
_OPS_SHOWN = 500
_WORTH_A_NOTE = 0.02  # of the op time
_CLASSES = (
    r"^(dense|embedding|flatten|dropout|activation|reshape|concatenate|lambda|lstm|gru|simple_rnn"
    r"|bidirectional|time_distributed|sequential|multi_head_attention|einsum_dense|softmax|re_lu"
    r"|(batch|layer|group)_normalization|(depthwise_|separable_)?conv[123]d(_transpose)?"
    r"|(global_)?(max|average)_pooling[123]d|(zero_padding|up_sampling|cropping)[123]d)$"
)


class Row(Struct, frozen=True):
    """Means per traced step."""

    name: str
    kind: Literal["layer", "compute", "input", "communication", "copy", "idle"]
    type: str | None = None
    op_us: float = 0
    """The three phases, and the ops that have none, such as those of input and copies."""
    forward_us: float = 0
    backward_us: float = 0
    optimizer_us: float = 0
    wall_us: float = 0
    host_us: float = 0
    inferred_us: float = 0
    bytes: float = 0
    executions: float = 0
    kernels: float = 0
    python_us: float = 0
    """In eager code, the layer's time outside its ops. It is part of the wall time."""
    parameters: int | None = None
    flops: float | None = None
    flops_per_s: float | None = None
    output_shape: tuple[int | None, ...] | None = None
    dtype: str | None = None
    forward_wall_us: float = 0
    backward_wall_us: float = 0
    optimizer_wall_us: float = 0
    peak_bytes: int | None = None
    """What it holds at the highest peak. `bytes` is all that it allocates."""


_TIMES_AND_COUNTS = [name for name in Row.__struct_fields__ if name.endswith("_us")]
_TIMES_AND_COUNTS += ["bytes", "executions", "kernels"]


class LayerTable(Struct, frozen=True):
    steps: int
    kind: str | None
    note: str
    step_us: float
    attributed: float | None
    """The share of compute op time that has a layer."""
    owned: float | None
    """The same, with the loss, the metrics and the optimizer."""
    has_memory: bool
    has_device: bool
    rows: list[Row]
    sublayers: dict[str, list[Row]] = field(default_factory=dict)
    """When grouped by class: for each class, the time of the layers inside it, by their class."""


class OpMatches(Struct, frozen=True):
    ops: dict[str, list[Row]]
    """The matching ops, by table row. Only the 500 costliest overall are listed."""
    total: int


def total(name: str, rows: list[Row]) -> Row:
    """Rows of one kind, added up."""
    sums: dict[str, Any] = {
        column: sum(getattr(row, column) for row in rows) for column in _TIMES_AND_COUNTS
    }
    sizes = [row.parameters for row in rows if row.parameters is not None]
    held = [row.peak_bytes for row in rows if row.peak_bytes is not None]
    counts = [row.flops for row in rows]
    flops = None if None in counts else sum(filter(None, counts))
    own = min(rows, key=lambda row: len(row.name))
    is_own = all(within(row.name, own.name) for row in rows)
    return Row(
        name,
        own.kind,
        **sums,
        peak_bytes=sum(held) if held else None,
        parameters=sum(sizes) if sizes else None,
        flops=flops,
        flops_per_s=_rate(flops, sums["forward_us"]),
        output_shape=own.output_shape if is_own else None,
        dtype=own.dtype if is_own else None,
    )


def _rate(flops: float | None, forward_us: float) -> float | None:
    return flops / forward_us * 1e6 if flops and forward_us else None


def with_ops(run: Run, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Adds facts about each row's op."""
    return frame.hstack(run.ops.select(columns)[frame["op"]])


def _by_op(run: Run, chosen: Sample) -> pl.DataFrame:
    """The costliest come first, because a row takes its type and category from its first op."""
    facts = "name", "type", "kernel", "layer", "phase", "category", "class", "inferred"
    ops = chosen.by_op(run).filter(_SHOWN).sort(-pl.col("duration"), "op", "role")
    return with_ops(run, ops, *facts)


def _key(grouping: Grouping) -> pl.Expr:
    if grouping == "class":
        unknown = pl.when(pl.col("layer").str.starts_with("(")).then("layer")
        # Without the recorder, a layer's class can only be inferred from its default name.
        stem = pl.col("layer").str.replace(r".*/", "").str.replace(r"(_\d+)+$", "")
        # PyTorch's profiler names a module by its class.
        named = stem.str.contains(_CLASSES) | pl.col("layer").str.contains(r"^([A-Z]\w*_\d+/?)+$")
        return pl.coalesce("class", unknown, pl.when(named).then(stem), pl.lit(UNKNOWN_CLASS))
    if grouping == "type":
        return pl.when(ROLE == Role.PYTHON).then(pl.lit(PYTHON)).otherwise("type")
    return pl.col(grouping)


def _rows(ops: pl.DataFrame, key: pl.Expr, label: pl.Expr, steps: int) -> list[Row]:
    def mean(value: str, where: pl.Expr, scale: float = 1000) -> pl.Expr:
        return (pl.col(value) * where).sum() / (scale * steps)

    phase, always = pl.col("phase"), pl.lit(True)
    category = pl.col("category").first()
    rows = ops.group_by(key.alias("key")).agg(
        kind=pl.when(~pl.col("layer").str.starts_with("(").all())
        .then(pl.lit("layer"))
        .when(category.is_in(["input", "communication", "copy"]))
        .then(category)
        .otherwise(pl.lit("compute")),
        type=label,
        op_us=mean("duration", COUNTED),
        forward_us=mean("duration", COUNTED & (phase == Phase.FORWARD)),
        backward_us=mean("duration", COUNTED & (phase == Phase.BACKWARD)),
        optimizer_us=mean("duration", COUNTED & (phase == Phase.OPTIMIZER)),
        wall_us=mean("wall", always),
        host_us=mean("duration", ROLE == Role.LAUNCH),
        inferred_us=mean("duration", COUNTED & pl.col("inferred")),
        bytes=mean("bytes", always, 1),
        executions=mean("count", (ROLE != Role.KERNEL) & (ROLE != Role.PYTHON), 1),
        kernels=mean("count", ROLE == Role.KERNEL, 1),
        python_us=mean("wall", ROLE == Role.PYTHON),
        forward_wall_us=mean("wall", phase == Phase.FORWARD),
        backward_wall_us=mean("wall", phase == Phase.BACKWARD),
        optimizer_wall_us=mean("wall", phase == Phase.OPTIMIZER),
    )
    found = [Row(**row) for row in rows.rename({"key": "name"}).iter_rows(named=True)]
    return sorted(found, key=lambda row: (-row.op_us, -row.host_us, row.name))


def table(
    run: Run, stretch: Stretch = WHOLE, grouping: Grouping = "layer", inside: str | None = None
) -> LayerTable:
    """Rows by `grouping`; or with `inside`, the ops of that one row."""
    if stretch == WHOLE and inside is None:
        return run.remember(("layers", grouping), lambda: _table(run, sample(run), grouping, None))
    return _table(run, sample(run, stretch), grouping, inside)


def _table(run: Run, chosen: Sample, grouping: Grouping, inside: str | None) -> LayerTable:
    steps = chosen.steps
    if not steps:
        return LayerTable(0, None, chosen.note, 0, None, None, False, False, [])
    ops = _by_op(run, chosen)
    step_us = chosen.windows.select(LENGTH.sum()).item() / steps / 1000
    if inside is None:
        label = pl.col("class").first() if grouping == "layer" else pl.lit(None, pl.String)
        rows = _rows(ops, _key(grouping), label, steps)
        if grouping == "layer":
            rows = _with_sizes(rows, layer_facts(run, chosen), layer_flops(run, chosen))
        rows.append(Row(IDLE, "idle", wall_us=max(step_us - sum(row.wall_us for row in rows), 0)))
        if grouping == "layer" and (peak := peak_of(run, chosen)) and peak.layers:
            rows = _with_memory(rows, peak)
    else:
        rows = _op_rows(ops.filter(_key(grouping) == inside), steps)
        if len(lighter := rows[_OPS_SHOWN:]) > 1:
            rows[_OPS_SHOWN:] = [total(f"({len(lighter):,} lighter ops)", lighter)]
    compute = ops.filter(COUNTED, pl.col("category") == "compute")
    time_of = dict(compute.group_by("layer").agg(pl.col("duration").sum()).iter_rows())
    spent = sum(time_of.values())
    attributed = sum(ns for row, ns in time_of.items() if is_layer(row))
    owned = attributed + sum(time_of.get(row, 0) for row in (LOSS, METRICS, OPTIMIZER))
    roles = set(ops["role"].unique())
    note = chosen.note
    if Role.LAUNCH in roles and Role.KERNEL not in roles:
        note += " No GPU kernel was traced, so only the host's launch time is known."
    if time_of.get(OPTIMIZER, 0) > _WORTH_A_NOTE * spent:
        note += _about_the_optimizer(run, compute)
    return LayerTable(
        steps,
        chosen.kind,
        note,
        step_us,
        attributed / spent if spent else None,
        owned / spent if spent else None,
        bool(ops["bytes"].sum()),
        bool(roles & {Role.KERNEL, Role.LAUNCH}),
        rows,
        _sublayers(run, chosen, ops) if grouping == "class" and inside is None else {},
    )


def _op_rows(ops: pl.DataFrame, steps: int) -> list[Row]:
    name = pl.when(ROLE == Role.PYTHON).then(pl.lit(PYTHON)).otherwise("name")
    return _rows(ops, name, pl.col("type").first(), steps)


def spans_of_op(run: Run, grouping: Grouping, row: str, name: str) -> tuple[pl.Series, pl.Expr]:
    """The ops behind one line of a row's ops, and which of their spans the line counts."""
    ops = run.ops.with_columns(role=Role.OP)
    mine = ops.select((_key(grouping) == row) & (pl.col("name") == name)).to_series()
    return mine, COUNTED | (ROLE == Role.LAUNCH)


def contains(text: pl.Expr, search: str) -> pl.Expr:
    """In any case, and with PyTorch's `encoder.layers[0]` for the path `encoder/layers/0`."""

    def plain(text: pl.Expr) -> pl.Expr:
        return text.str.to_lowercase().str.replace_many([".", "[", "]"], ["/", "/", ""])

    return plain(text).str.contains(plain(pl.lit(search.strip())), literal=True)


def op_matches(run: Run, stretch: Stretch, grouping: Grouping, search: str) -> OpMatches:
    """The ops whose name, type or kernel contains `search`, in rows whose own name doesn't."""

    def has(column: str) -> pl.Expr:
        return contains(pl.col(column), search)

    chosen = sample(run, stretch)
    ops = _by_op(run, chosen).with_columns(row=_key(grouping)).filter(~has("row"))
    ops = ops.filter((has("name") | has("type") | has("kernel")).any().over("row", "name"))
    ranked = ops.group_by("row", "name").agg(pl.sum("duration")).sort("duration", "row", "name")
    shown = ops.join(ranked.tail(_OPS_SHOWN), on=["row", "name"], how="semi")
    rows = {str(row): _op_rows(mine, chosen.steps) for (row,), mine in shown.group_by("row")}
    return OpMatches(rows, len(ranked))


def _sublayers(run: Run, chosen: Sample, ops: pl.DataFrame) -> dict[str, list[Row]]:
    classes = {one.path: one.class_name for told in run.records(Layers) for one in told.layers}
    classes |= {k: one.class_name for k, one in layer_facts(run, chosen).items() if one.class_name}
    nested = [
        (layer, layer[:at], classes.get(layer[:at]) or None)
        for layer in filter(is_layer, ops["layer"].unique())
        for at, letter in enumerate(layer)
        if letter == "/"
    ]
    schema = dict.fromkeys(["inner", "layer", "class"], pl.String)
    outer = pl.DataFrame(nested, schema, orient="row").select(layer="inner", outer=_key("class"))
    inner = ops.join(outer.unique(), on="layer").filter(
        pl.col("outer") != UNKNOWN_CLASS, pl.col("outer") != _key("class")
    )
    return {
        str(name): _rows(mine, _key("class"), pl.lit(None, pl.String), chosen.steps)
        for (name,), mine in inner.sort("outer").group_by("outer", maintain_order=True)
    }


def _with_sizes(
    rows: list[Row], facts: Mapping[str, LayerFacts], flops: Mapping[str, Flops] | None
) -> list[Row]:
    """Adds parameters, FLOPs and outputs to the rows.

    Also adds a row for each layer whose ops were all fused into other layers.
    """
    names = {row.name for row in rows}
    models = {name.partition("/")[0] for name in names if "/" in name}
    unseen = [
        Row(path, "layer", one.class_name)
        for path, one in facts.items()
        if path not in names and one.class_name and path.partition("/")[0] in models
    ]
    described = []
    for row in (*rows, *unseen):
        if row.kind == "layer" or row.name in (flops or ()):
            one = facts.get(row.name, LayerFacts(row.name))
            usual, mean = (None, None) if flops is None else flops.get(row.name, (0, 0))
            row = replace(
                row,
                parameters=one.parameters,
                flops=usual,
                flops_per_s=_rate(mean, row.forward_us),
                output_shape=one.output_shape,
                dtype=one.dtype,
            )
        described.append(row)
    return described


def _with_memory(rows: list[Row], peak: Peak) -> list[Row]:
    """A layer without a row counts in the one around it, so the rows add up to the peak."""
    names, held = {row.name for row in rows}, Counter[str]()
    for holder in peak.layers:
        name = holder.name
        while name and name not in names:
            name = name.rpartition("/")[0]
        held[name or NO_LAYER] += holder.bytes
    if held[NO_LAYER] and NO_LAYER not in names:
        rows = [*rows[:-1], Row(NO_LAYER, "compute"), rows[-1]]
    return [replace(row, peak_bytes=held[row.name]) for row in rows]


def _about_the_optimizer(run: Run, compute: pl.DataFrame) -> str:
    updates = compute.filter(pl.col("phase") == Phase.OPTIMIZER, pl.col("layer") != OPTIMIZER)
    if len(updates) or run.records(Model):
        return (
            f" {OPTIMIZER} is work that is fused or shared among layers, and cannot be split "
            "between them."
        )
    return f" These logs don't say which layer each update is for, so all are in {OPTIMIZER}."


@remembered
def per_step(run: Run) -> pl.DataFrame:
    """Op time, wall time and the number of ops by traced step of the main kind, layer and phase."""
    return by_step(run, totals_of(run, main_windows(run)))


def by_step(run: Run, totals: pl.LazyFrame) -> pl.DataFrame:
    groups = run.ops.select("layer", "phase").unique(maintain_order=True).with_row_index("group")
    group = run.ops.join(groups, on=["layer", "phase"], how="left", maintain_order="left")["group"]
    sums = (
        totals.filter(_SHOWN)
        .group_by("window", group=pl.lit(group).gather(pl.col("op")))
        .agg(op=(pl.col("duration") * COUNTED).sum(), wall=pl.sum("wall"), ops=pl.sum("count"))
        .collect()
    )
    return sums.hstack(groups.drop("group")[sums["group"]]).drop("group")


def wall_of(run: Run, windows: pl.DataFrame, row: str | None) -> pl.Series:
    """For each of some traced steps of the main kind: one row's wall time, or all rows'."""
    mine = per_step(run) if row is None else per_step(run).filter(pl.col("layer") == row)
    sums = mine.group_by("window").agg(pl.col("wall").sum())
    joined = windows.select("window").join(sums, on="window", how="left", maintain_order="left")
    return joined["wall"].fill_null(0)
