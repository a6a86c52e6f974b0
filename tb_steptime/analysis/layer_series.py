"""Time by layer over the run, and which layers get a colour of their own."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

import polars as pl
from msgspec import Struct

from ..model.ops import Phase
from ..model.rows import IDLE, is_layer, within
from ..store.run import Run, remembered
from .hints import few_traces
from .layers import by_step, per_step, wall_of
from .selection import LENGTH, main_windows, sample
from .steps import TracedStep, thinned, traced_steps

OTHER_LAYERS = "(other layers)"
_TOP = 8
_STEPS_SHOWN = 1000


class Series(Struct, frozen=True):
    name: str
    us: list[float]


class LayerSeries(Struct, frozen=True):
    steps: list[TracedStep]
    series: list[Series]
    note: str | None


def _shares(run: Run) -> pl.DataFrame:
    """Each row's share of the op time, added up over the models so that each has its colours."""
    windows = main_windows(run)
    windows = windows.filter(~pl.col("warmup") | pl.col("warmup").all().over("model"))
    steps, pauses = per_step(run), sample(run).pauses
    steps = steps if pauses is None else steps.vstack(by_step(run, pauses.lazy()))
    steps = steps.join(windows.select("window", "model"), on="window")
    sums = steps.group_by("model", "layer").agg(pl.sum("op", "wall"))
    time = pl.col("op") if sums["op"].sum() else pl.col("wall")
    share = (time / time.sum().over("model")).fill_nan(0)
    return sums.select("layer", share=share).group_by("layer").sum().sort("layer")


@remembered
def top_layers(run: Run) -> list[str]:
    """Returns the costliest layers, none inside another. Large groups are split into sublayers."""
    weight: dict[str, float] = defaultdict(float)
    children: dict[str, set[str]] = defaultdict(set)
    for name, share in _shares(run).iter_rows():
        path = name if is_layer(name) else ""
        while path:
            weight[path] += share
            children[parent := path.rpartition("/")[0]].add(path)
            path = parent
    whole = sum(weight[root] for root in children[""])

    def ranked(paths: set[str]) -> list[str]:
        return sorted(paths, key=lambda path: (-weight[path], path))

    chosen = set(children[""])
    while True:
        # Split a large group, unless most of its time is outside its sublayers.
        groups = [
            path
            for path in ranked(chosen)
            if weight[path] > whole / 4
            and sum(weight[child] for child in children[path]) > weight[path] / 2
        ]
        if not groups:
            return [path for path in ranked(chosen)[:_TOP] if weight[path]]
        chosen = chosen - {groups[0]} | children[groups[0]]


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
        counts = dict(windows.select("window", "count").iter_rows())
        for key, window, us in grouped.iter_rows():
            values[key][window] = us / counts[window]
    found = [Series(key, list(by_window.values())) for key, by_window in values.items()]
    if layer is None and metric == "wall":
        idle = (windows.select(LENGTH).to_series() - wall_of(run, windows, None)).clip(
            lower_bound=0
        )
        found.append(Series(IDLE, (idle / windows["count"] / 1000).to_list()))
    note = few_traces(run)
    if len(windows) < (total := len(main_windows(run))):
        note = f"The chart shows {len(windows):,} of {total:,} traced steps, evenly spread."
    return LayerSeries(traced_steps(run, windows), found, note)
