"""Which layer takes the time and the memory."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

import polars as pl
from msgspec import Struct

from ..model.ops import Phase
from ..model.roles import Role
from ..model.rows import IDLE, OPTIMIZER, is_layer, within
from ..store.run import Run
from .selection import LENGTH, WHOLE, Sample, Stretch, main_windows, sample, totals_of
from .steps import TracedStep, thinned, traced_steps

Grouping = Literal["layer", "type", "class"]
ROLE = pl.col("role")
COUNTED = (ROLE == Role.OP) | (ROLE == Role.KERNEL)
OTHER_LAYERS = "(other layers)"
_TOP = 8
_OPS_SHOWN = 500
_STEPS_SHOWN = 1000


class Row(Struct, frozen=True):
    """Means per traced step."""

    name: str
    kind: str
    type: str | None = None
    forward_us: float = 0
    backward_us: float = 0
    optimizer_us: float = 0
    wall_us: float = 0
    host_us: float = 0
    inferred_us: float = 0
    bytes: float = 0
    executions: float = 0
    kernels: float = 0

    @property
    def op_us(self) -> float:
        return self.forward_us + self.backward_us + self.optimizer_us


class LayerTable(Struct, frozen=True):
    steps: int
    kind: str | None
    note: str
    step_us: float
    attributed: float | None
    attributed_or_optimizer: float | None
    has_memory: bool
    has_device: bool
    rows: list[Row]


class Series(Struct, frozen=True):
    name: str
    us: list[float]


class LayerSeries(Struct, frozen=True):
    steps: list[TracedStep]
    series: list[Series]


def total(name: str, rows: list[Row]) -> Row:
    """Rows of one kind, added up."""
    sums = (sum(getattr(row, column) for row in rows) for column in Row.__struct_fields__[3:])
    return Row(name, rows[0].kind, None, *sums)


def with_ops(run: Run, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Adds facts about each row's op."""
    return frame.hstack(run.ops.select(columns)[frame["op"]])


def _by_op(run: Run, chosen: Sample) -> pl.DataFrame:
    sums = chosen.totals(run).filter(COUNTED | (ROLE == Role.LAUNCH)).group_by("op", "role")
    frame = sums.agg(pl.col("duration", "wall", "bytes").sum(), pl.col("count").sum()).collect()
    return with_ops(run, frame, "name", "type", "layer", "phase", "category", "class", "inferred")


def _key(grouping: Grouping) -> pl.Expr:
    if grouping == "class":
        unknown = pl.when(pl.col("layer").str.starts_with("(")).then("layer")
        # Without the recorder, a layer's default name is all that tells its class.
        stem = pl.col("layer").str.replace(r".*/", "").str.replace(r"(_\d+)+$", "")
        return pl.coalesce("class", unknown, stem)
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
        label=label,
        forward_us=mean("duration", COUNTED & (phase <= Phase.FORWARD)),
        backward_us=mean("duration", COUNTED & (phase == Phase.BACKWARD)),
        optimizer_us=mean("duration", COUNTED & (phase == Phase.OPTIMIZER)),
        wall_us=mean("wall", always),
        host_us=mean("duration", ROLE == Role.LAUNCH),
        inferred_us=mean("duration", COUNTED & pl.col("inferred")),
        bytes=mean("bytes", always, 1),
        executions=mean("count", ROLE != Role.KERNEL, 1),
        kernels=mean("count", ROLE == Role.KERNEL, 1),
    )
    found = [Row(*row) for row in rows.iter_rows()]
    return sorted(found, key=lambda row: (-row.op_us, -row.host_us, row.name))


def table(
    run: Run, stretch: Stretch = WHOLE, grouping: Grouping = "layer", inside: str | None = None
) -> LayerTable:
    """Rows by `grouping`; or with `inside`, the ops of that one row."""
    if stretch == WHOLE and inside is None:
        return run.remember(("layers", grouping), lambda: _table(run, sample(run), grouping, None))
    return _table(run, sample(run, stretch), grouping, inside)


def _table(run: Run, chosen: Sample, grouping: Grouping, inside: str | None) -> LayerTable:
    steps = len(chosen.windows)
    if not steps:
        return LayerTable(0, None, chosen.note, 0, None, None, False, False, [])
    ops = _by_op(run, chosen)
    step_us = chosen.windows.select(LENGTH.sum()).item() / steps / 1000
    if inside is None:
        label = pl.col("class").first() if grouping == "layer" else pl.lit(None, pl.String)
        rows = _rows(ops, _key(grouping), label, steps)
        rows.append(Row(IDLE, "idle", wall_us=max(step_us - sum(row.wall_us for row in rows), 0)))
    else:
        mine = ops.filter(_key(grouping) == inside)
        rows = _rows(mine, pl.col("name"), pl.col("type").first(), steps)[:_OPS_SHOWN]
    compute = ops.filter(COUNTED, pl.col("category") == "compute")
    by_row = dict(compute.group_by("layer").agg(pl.col("duration").sum()).iter_rows())
    spent, owned = sum(by_row.values()), sum(ns for row, ns in by_row.items() if is_layer(row))
    roles = set(ops["role"].unique())
    note = chosen.note
    if Role.LAUNCH in roles and Role.KERNEL not in roles:
        note += " No GPU kernel was traced, so only the host's launch time is known."
    return LayerTable(
        steps,
        chosen.kind,
        note,
        step_us,
        owned / spent if spent else None,
        (owned + by_row.get(OPTIMIZER, 0)) / spent if spent else None,
        bool(ops["bytes"].sum()),
        bool(roles & {Role.KERNEL, Role.LAUNCH}),
        rows,
    )


def top_layers(run: Run) -> list[str]:
    """The heaviest layers, none inside another. A group opens while there is room for its parts."""

    def compute() -> list[str]:
        weight: dict[str, float] = defaultdict(float)
        children: dict[str, set[str]] = defaultdict(set)
        for row in table(run).rows:
            path = row.name if is_layer(row.name) else ""
            while path:
                weight[path] += row.op_us or row.host_us
                children[parent := path.rpartition("/")[0]].add(path)
                path = parent
        whole = sum(weight[root] for root in children[""])

        def ranked(paths: set[str]) -> list[str]:
            return sorted(paths, key=lambda path: (-weight[path], path))

        chosen = set(children[""])
        while True:
            # Open what is large, unless most of its time is its own and would lose its colour.
            groups = [
                path
                for path in ranked(chosen)
                if weight[path] > whole / 4
                and sum(weight[child] for child in children[path]) > weight[path] / 2
            ]
            if not groups:
                return [path for path in ranked(chosen)[:_TOP] if weight[path]]
            chosen = chosen - {groups[0]} | children[groups[0]]

    return run.remember("top layers", compute)


def per_step(run: Run) -> pl.DataFrame:
    """Op time and wall time by traced step of the main kind, layer and phase."""

    def compute() -> pl.DataFrame:
        groups = (
            run.ops.select("layer", "phase").unique(maintain_order=True).with_row_index("group")
        )
        group = run.ops.join(groups, on=["layer", "phase"], how="left", maintain_order="left")[
            "group"
        ]
        sums = (
            totals_of(run, main_windows(run))
            .filter(COUNTED | (ROLE == Role.LAUNCH))
            .group_by("window", group=pl.lit(group).gather(pl.col("op")))
            .agg(op=(pl.col("duration") * COUNTED).sum(), wall=pl.col("wall").sum())
            .collect()
        )
        return sums.hstack(groups.drop("group")[sums["group"]]).drop("group")

    return run.remember("per step", compute)


def wall_of(run: Run, windows: pl.DataFrame, row: str | None) -> pl.Series:
    """For each of some traced steps of the main kind: one row's wall time, or all rows'."""
    mine = per_step(run) if row is None else per_step(run).filter(pl.col("layer") == row)
    sums = mine.group_by("window").agg(pl.col("wall").sum())
    joined = windows.select("window").join(sums, on="window", how="left", maintain_order="left")
    return joined["wall"].fill_null(0)


def series(run: Run, metric: Literal["op", "wall"] = "op", layer: str | None = None) -> LayerSeries:
    windows = thinned(main_windows(run), _STEPS_SHOWN)
    sums = per_step(run).filter(pl.col("window").is_in(windows["window"].implode()))
    rows = sums["layer"].unique().sort().to_list()
    if layer is None:
        top = top_layers(run)
        rest = {row: OTHER_LAYERS if is_layer(row) else row for row in rows}
        names = {row: next((one for one in top if within(row, one)), rest[row]) for row in rows}
        order = [*top, *sorted(set(names.values()) - set(top), key=lambda n: n != OTHER_LAYERS)]
        name = pl.col("layer").replace_strict(names, return_dtype=pl.String)
    else:
        sums = sums.filter(pl.col("layer").is_in([row for row in rows if within(row, layer)]))
        order = [phase.name.lower() for phase in Phase if phase]
        name = pl.col("phase").replace_strict(dict(enumerate(["forward", *order])))
    values = {name: dict.fromkeys(windows["window"], 0.0) for name in order}
    if len(sums):
        grouped = sums.group_by(name.alias("name"), "window").agg(pl.col(metric).sum() / 1000)
        for key, window, us in grouped.iter_rows():
            values[key][window] = us
    found = [Series(key, list(by_window.values())) for key, by_window in values.items()]
    if layer is None and metric == "wall":
        idle = (windows.select(LENGTH).to_series() - wall_of(run, windows, None)).clip(
            lower_bound=0
        )
        found.append(Series(IDLE, (idle / 1000).to_list()))
    return LayerSeries(traced_steps(run, windows), found)
