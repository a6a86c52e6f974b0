"""What a viewport shows, from the whole run down to one op."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from ..dialects.lanes import is_stream
from ..model import records
from ..model.clocks import natural
from ..model.intervals import rows_without_overlap
from ..model.ops import Phase
from ..model.roles import Role
from ..model.rows import NO_LAYER, is_layer
from ..store.blocks import merge_short
from ..store.run import Run, remembered
from . import layers
from .layers import COUNTED, ROLE, with_ops
from .pipeline import pipeline
from .selection import WHOLE, Stretch, sample
from .steps import TracedStep, thinned, traced_steps

Grouping = Literal["device", "layer"]
Kind = Literal["steps", "saves", "stages", "ops", "other"]
_Heading = tuple[str, str, str, Kind]  # a lane's id, group, label and kind
MOST_BLOCKS = 40_000
_MOST_STEPS = 4000
_COUNTER_POINTS = 2000
_MERGED = 100  # spans to a block, at most, so that a report has every step that was asked for
HAS_LAYER = (
    (pl.col("type") != "")
    & (ROLE != Role.FUNCTION)
    & ((ROLE != Role.OTHER) | (pl.col("layer") != NO_LAYER))
)
"""Which spans show a layer and a phase. An op inside another does, though it adds no op time."""


class Lane(Struct, frozen=True):
    """Each list has an entry for each span, or for each block of `count` spans.

    A block is named after its longest span. `name`, `layer`, `type` and `kernel` index the
    timeline's `strings`, and `span` is the id of a span or a save; -1 is none.
    """

    id: str
    group: str
    label: str
    kind: Kind
    start: list[float]
    duration: list[float]
    depth: list[int]
    count: list[int]
    name: list[int]
    layer: list[int]
    phase: list[int]
    span: list[int]
    type: list[int]
    kernel: list[int]
    match: list[bool] | None


class CounterLine(Struct, frozen=True):
    name: str
    time: list[float]
    bytes: list[int]


class Timeline(Struct, frozen=True):
    lanes: list[Lane]
    strings: list[str]
    counters: list[CounterLine]
    note: str | None


class Sought(NamedTuple):
    """One op of a row of the layer table; or else the spans in a layer that contain a text."""

    search: str | None = None
    layer: str | None = None
    op: str | None = None
    row: str = ""
    by: layers.Grouping = "layer"

    def among(self, run: Run) -> tuple[pl.Series, pl.Expr]:
        """The numbers of its ops, and which spans are its own."""
        if self.op:
            mine, roles = layers.spans_of_op(run, self.by, self.row, self.op)
        else:
            mine, roles = _matching_ops(run, self.layer, self.search), ROLE != Role.REPEAT
        ops = mine.arg_true()
        return ops, pl.col("op").is_in(ops.implode()) & roles


def _matching_ops(run: Run, layer: str | None, search: str | None) -> pl.Series:
    """For each op: whether it is in a layer, and has a text in its name, type, kernel or layer."""
    match = pl.col("name").is_not_null()
    if layer:
        match &= (pl.col("layer") == layer) | pl.col("layer").str.starts_with(layer + "/")
        match &= (pl.col("type") != "") & (pl.col("stage") == "")
    if search:
        text = pl.concat_str(
            "name",
            "type",
            "kernel",
            pl.when(pl.col("type") != "").then("layer"),
            separator=" ",
            ignore_nulls=True,
        )
        match &= layers.contains(text, search)
    return run.ops.select(match).to_series()


class _Builder:
    """Gathers lanes from tables with `key`, `start`, `duration`, `depth`, `count` and `id`."""

    def __init__(self, run: Run, highlighting: bool) -> None:
        self._run, self._highlighting = run, highlighting
        self.strings: dict[str, int] = {}
        self.lanes: list[Lane] = []

    def intern(self, texts: pl.Series) -> pl.Series:
        """Replaces strings with their indices in `strings`. Null becomes -1."""
        numbers = {
            t: self.strings.setdefault(t, len(self.strings)) for t in texts.unique().drop_nulls()
        }
        return texts.replace_strict(numbers, default=-1, return_dtype=pl.Int32).fill_null(-1)

    def add(self, spans: pl.DataFrame, places: dict[int, _Heading]) -> None:
        """`places` gives each key's id, group, label and kind, in display order."""
        if spans.is_empty():
            return
        defaults = dict.fromkeys(["layer", "type", "kernel"], pl.lit(None, pl.String))
        defaults |= {"phase": pl.lit(0), "match": pl.lit(False)}
        spans = spans.with_columns(**{k: v for k, v in defaults.items() if k not in spans.columns})
        spans = spans.sort("key", "start")
        columns = [
            ((spans["start"] - self._run.start) / 1e9).to_list(),
            (spans["duration"] / 1e9).to_list(),
            *(spans[name].to_list() for name in ("depth", "count")),
            *(self.intern(spans[name]).to_list() for name in ("name", "layer")),
            *(spans[name].to_list() for name in ("phase", "id")),
            *(self.intern(spans[name].replace("", None)).to_list() for name in ("type", "kernel")),
        ]
        keys, matches = spans["key"].to_list(), spans["match"].to_list()
        for key, place in places.items():
            mine = slice(bisect_left(keys, key), bisect_right(keys, key))
            if mine.stop > mine.start:
                match = matches[mine] if self._highlighting else None
                self.lanes.append(Lane(*place, *(column[mine] for column in columns), match))  # type: ignore[call-arg]


def timeline(
    run: Run,
    stretch: Stretch = WHOLE,
    resolution: float | None = None,
    grouping: Grouping = "device",
    sought: Sought | None = None,
) -> Timeline:
    start, end = stretch.times(run)
    pixel = max(round(resolution * 1e9) if resolution is not None else (end - start) // 1500, 1)
    builder = _Builder(run, sought is not None)
    _add_run_lanes(builder, run, start, end, pixel)
    spans, exact = run.spans.visible(start, end)
    if sought:
        spans = spans.with_columns(match=sought.among(run)[1])
    _add_span_lanes(builder, run, spans, pixel, grouping)
    note = None if exact else "Too many spans to draw: each block shows its longest span. Zoom in."
    return Timeline(builder.lanes, list(builder.strings), _counters(run, start, end), note)


def excerpt(run: Run, most: int) -> tuple[Timeline, list[TracedStep]]:
    """A timeline of the whole run with at most `most` spans, and the traced steps that it has."""
    blocks, most = run.spans.blocks, min(most, MOST_BLOCKS)
    windows = run.windows
    total = int(blocks.filter(pl.col("window").is_in(windows["window"].implode()))["count"].sum())
    if total > most * (_MERGED if run.asked else 1):
        windows = _whole_steps(run, most * len(windows) // total)
    tables = [
        table.filter(ROLE != Role.REPEAT).select(blocks.columns)
        for table in run.spans.of_windows(windows["window"])
    ]
    spans = pl.concat([blocks.clear(), *tables])
    builder = _Builder(run, highlighting=False)
    _add_run_lanes(builder, run, run.start, run.end, 1)
    _add_span_lanes(
        builder, run, _merged(spans.with_columns(key="lane"), 1, ["depth"], most), 1, "device"
    )
    which = f"{len(windows):,} of the {len(run.windows):,} traced steps"
    which = which if len(windows) < len(run.windows) else "every traced step"
    note = f"The timeline has the ops of {which}"
    note += ", with the shortest merged into blocks." if len(spans) > most else "."
    counters = _counters(run, run.start, run.end)
    found = Timeline(builder.lanes, list(builder.strings), counters, note if total > most else None)
    return found, traced_steps(run, windows)


def _whole_steps(run: Run, most: int) -> pl.DataFrame:
    """About so many of the usual traced steps, but each of every rank or GPU that ran it."""
    usual = sample(run).windows
    steps = usual.select("kind", "number").unique(maintain_order=True)
    chosen = thinned(steps, max(most * len(steps) // len(usual), 1))
    windows = run.windows.join(chosen, ["kind", "number"], "semi", maintain_order="left")
    others = usual.filter(~pl.col("process").is_in(windows["process"].implode()))
    return windows.vstack(others.unique("process", keep="first")).sort("start")


def _add_span_lanes(
    builder: _Builder, run: Run, spans: pl.DataFrame, pixel: int, grouping: Grouping
) -> None:
    stage_keys, stage_places = _stage_lanes(run)
    staged = spans.filter(ROLE == Role.STAGE)
    staged = staged.with_columns(key=stage_keys.gather(staged["op"])).drop_nulls("key")
    builder.add(_described(run, _restacked(_merged(staged, pixel, []))), stage_places)
    if grouping == "layer":
        keys, places = _layer_lanes(run)
        is_drawn = COUNTED | (ROLE == Role.LAUNCH)
        if "match" in spans.columns:
            is_drawn |= pl.col("match") & HAS_LAYER
        ops = with_ops(run, spans, "type", "layer").filter(is_drawn).drop("type", "layer")
        key = 2 * keys.gather(ops["op"]) + (ops["role"] == Role.LAUNCH).cast(pl.UInt32)
        ops = _restacked(_merged(ops.with_columns(key=key), pixel, []))
    else:
        places = _device_lanes(run)
        ops = _merged(spans.with_columns(key="lane"), pixel, ["depth"])
        ops = _restacked(ops, keep_nesting=True)
    builder.add(_described(run, ops), places)


def _merged(
    spans: pl.DataFrame, pixel: int, by: list[str], most: int = MOST_BLOCKS
) -> pl.DataFrame:
    by = ["key", *by, *(["match"] if "match" in spans.columns else [])]
    # A block narrower than a few pixels could be neither read nor pointed at.
    merged = merge_short(spans, 2 * pixel, by) if pixel > 1 else spans
    while len(merged) > most and pixel < 1 << 58:
        pixel *= 3
        merged = merge_short(merged, 2 * pixel, by)
    return merged


def _restacked(spans: pl.DataFrame, keep_nesting: bool = False) -> pl.DataFrame:
    """Gives overlapping spans separate rows. Blocks of short spans may share a row."""
    start = spans["start"].to_numpy()
    length = np.where(spans["count"].to_numpy() > 1, 0, spans["duration"].to_numpy())
    depth = spans["depth"].to_numpy().astype(np.int64) if keep_nesting else np.zeros_like(start)
    lane = spans["key"].to_numpy().astype(np.int64)
    return spans.with_columns(depth=rows_without_overlap(lane, start, start + length, depth))


def _described(run: Run, spans: pl.DataFrame) -> pl.DataFrame:
    facts = run.ops.select("name", "layer", "phase", "type", "kernel")[spans["op"]]
    return spans.hstack(facts).with_columns(
        layer=pl.when(HAS_LAYER).then("layer"), phase=pl.when(HAS_LAYER).then("phase").otherwise(0)
    )


def device_lane_id(run: Run, lane: int) -> str:
    return "{0.device} | {0.thread}".format(run.spans.lanes[lane])


def layer_lane_id(layer: str, is_launch: bool) -> str:
    return f"{'host' if is_launch else 'layer'} | {layer}"


@remembered
def _device_lanes(run: Run) -> dict[int, _Heading]:
    """Accelerators first, and within a device the threads that run ops."""
    ops = with_ops(run, run.spans.blocks.filter(COUNTED | (ROLE == Role.LAUNCH)), "category")
    working = set(ops.filter(pl.col("category") != "input")["lane"].unique())
    lanes = run.spans.lanes
    devices = {lanes[index].device for index in working}
    streams = {lane.device for lane in lanes if is_stream(lane)}

    def order(index: int) -> tuple[object, ...]:
        lane = lanes[index]
        device = lane.device not in streams, lane.device not in devices, natural(lane.device)
        return *device, index not in working, natural(lane.thread)

    def heading(index: int) -> _Heading:
        kind: Kind = "ops" if index in working else "other"
        return device_lane_id(run, index), lanes[index].device, lanes[index].thread, kind

    return {index: heading(index) for index in sorted(range(len(lanes)), key=order)}


@remembered
def _layer_lanes(run: Run) -> tuple[pl.Series, dict[int, _Heading]]:
    """Layers in the order in which they first run. Each has a second lane for its launches."""
    first = run.spans.of_windows(sample(run).windows["window"].head(1))
    step = pl.concat([run.spans.blocks.clear(), *first], how="diagonal")
    # All variables are read at the very start, so order each layer by its longest forward op.
    forward = with_ops(run, step.filter(COUNTED), "layer", "phase").filter(
        phase=Phase.FORWARD.value
    )
    longest = forward.sort("duration").unique("layer", keep="last").sort("start")
    seen = [*longest["layer"], *run.ops["layer"].unique().sort()]
    rows = sorted(dict.fromkeys(seen), key=lambda row: not is_layer(row))
    keys = run.ops["layer"].replace_strict(rows, range(len(rows)), return_dtype=pl.UInt32)
    return keys.cast(pl.UInt32), {
        2 * i + is_launch: (layer_lane_id(row, is_launch), group, row, "ops")
        for is_launch, group in ((False, "Layers"), (True, "Layers, on the host"))
        for i, row in enumerate(rows)
    }


@remembered
def _stage_lanes(run: Run) -> tuple[pl.Series, dict[int, _Heading]]:
    stages = pipeline(run).stages
    places: dict[int, _Heading] = {
        i: (f"stage | {s.id}", "Input pipeline", s.label, "stages") for i, s in enumerate(stages)
    }
    numbers = {stage.id: index for index, stage in enumerate(stages)}
    return pl.Series([numbers.get(path) for path in run.ops["stage"]], dtype=pl.UInt32), places


def _add_run_lanes(builder: _Builder, run: Run, start: int, end: int, pixel: int) -> None:
    coarse = max(pixel, (end - start) // _MOST_STEPS)
    steps = run.steps
    first = max(steps["start"].search_sorted(start, side="left") - 1, 0)
    steps = steps[first : steps["start"].search_sorted(end, side="right")]
    steps = steps.select(
        "start", "duration", "kind", "number", "count", own="count", key=pl.lit(0), id=pl.lit(-1)
    )
    steps = _merged(steps, coarse, [], _MOST_STEPS)
    last = pl.col("number") + pl.col("own") - 1
    name = pl.when(pl.col("own") > 1).then(pl.format("{} {}–{}", "kind", "number", last))
    steps = steps.with_columns(depth=0, name=name.otherwise(pl.format("{} {}", "kind", "number")))
    builder.add(steps, {0: ("steps", "Run", "Steps", "steps")})

    saves = [
        (save.start, save.duration or 0, save.api or save.kind, index)
        for index, save in enumerate(run.saves)
        if save.start is not None
    ]
    named = [(r.start, r.duration_ns, r.name, -1) for r in run.records(records.Span)]
    compiles = [
        (r.start, r.duration_ns, f"trace {r.function}", -1) for r in run.records(records.Compile)
    ]
    headings: list[_Heading] = [
        ("saves", "Run", "Saves", "saves"),
        ("spans", "Run", "Your spans", "other"),
        ("compiles", "Run", "Function tracing", "other"),
    ]
    for rows, place in zip((saves, named, compiles), headings, strict=True):
        if inside := [row for row in rows if row[0] <= end and row[0] + row[1] >= start]:
            frame = pl.DataFrame(inside, ["start", "duration", "name", "id"], orient="row")
            frame = frame.with_columns(key=0, count=1)
            builder.add(_restacked(_merged(frame, coarse, [], _MOST_STEPS)), {0: place})


def _counters(run: Run, start: int, end: int) -> list[CounterLine]:
    samples = [sample for sample in run.records(records.Sample) if sample.rss_bytes]
    lines = [("Process memory", [s.time for s in samples], [s.rss_bytes or 0 for s in samples])]
    device = [sample for sample in run.records(records.Sample) if sample.device_peak_bytes]
    times = [sample.time for sample in device]
    lines.append(("Device memory", times, [sample.device_bytes or 0 for sample in device]))
    lines.append(("Device memory, peak", times, [one.device_peak_bytes or 0 for one in device]))
    lines += [(counter.name, counter.time, counter.bytes) for counter in run.counters]
    found = []
    for name, times, levels in lines:
        first, last = max(bisect_left(times, start) - 1, 0), bisect_right(times, end) + 1
        shown = slice(first, last, (last - first) // _COUNTER_POINTS + 1)
        if times[shown]:
            found.append(CounterLine(name, [run.seconds(t) for t in times[shown]], levels[shown]))
    return found
