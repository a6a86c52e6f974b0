"""Which stage of the input pipeline takes the time.

A stage's own time is the duration of its spans minus the duration of its input stages' spans. For
an asynchronous stage that difference is only waiting, so its own time is the op time of its
function, unless the trace lacks those ops, as it may on a busy core.

A trace omits the spans that cross its start or end. So if the number of calls per step is known, a
stage's time is that number times the mean duration of the spans in the trace.
"""

from __future__ import annotations

import re
from collections import defaultdict

import polars as pl

from ..frameworks.tensorflow.dialect.stages import (
    UNKNOWN_STAGE,
    inputs_for_each_output,
    is_asynchronous,
    is_flattening,
    maps_each_input,
    parent_of,
    runs_function,
)
from ..model import records
from ..model.roles import Role
from ..store.run import Run
from .layers import ROLE, with_ops
from .loaders import python_pipeline
from .pipelines import find_sources, named, stage_names
from .selection import LENGTH, WHOLE, Stretch, moments, sample, steps_and_fetches
from .stages import MATTERS, OpTime, Pipeline, Stage
from .waiting import is_input_timed

# An asynchronous stage is not at fault if its input takes this share of its consumer's wait.
_STARVED = 0.75
_KEPT = 0.25  # at least this share of a stage's spans lies within a trace
_CONTROL_FLOW = ("Switch", "Merge", "If", "StatelessIf", "While", "StatelessWhile")

_Functions = dict[str, defaultdict[str, float]]
"""Nanoseconds, by stage and op type."""


def pipeline(run: Run, stretch: Stretch = WHOLE) -> Pipeline:
    if is_input_timed(run):
        return python_pipeline(run, stretch)
    chosen = sample(run, stretch)
    if not (steps := chosen.steps):
        return Pipeline(None, None, [], note=chosen.note)
    ops = with_ops(run, chosen.by_op(run), "name", "type", "category", "stage").sort("op")
    # A trace ends with a step, so it lacks the fetch after its last one.
    calls = len(chosen.windows)
    gaps = calls - moments(chosen.windows)
    after = int(chosen.windows["input_after"].sum()) * (calls / gaps if gaps else 1)
    after = max(after, _fetching(run, stretch) * calls) if chosen.kind != "input" else after
    wait = float(ops.filter(category="input")["wall"].sum()) + after
    length = chosen.windows.select(LENGTH.sum()).item() + after

    stages = _stages(run, ops, steps if chosen.has_steps else None)
    # The root iterator is the consumer, not a stage.
    shown = [stages[path] for path in sorted(stages) if path.count("::") > 1]
    for stage in shown:
        stage.parent = stage.parent if stage.id.count("::") > 2 else None
    found = Pipeline(wait / steps / 1000, length / steps / 1000, shown, note=chosen.note)
    if found.slowest and wait > MATTERS * length:
        found.slowest.bottleneck = True
    return found


def _fetching(run: Run, stretch: Stretch) -> float:
    """Returns a custom loop's fetch time per step, in nanoseconds, as the recorder timed it."""
    steps = steps_and_fetches(run, stretch).filter(~pl.col("warmup"))
    others = len(steps.filter(pl.col("kind").is_in(["train", "eval", "predict"])))
    return (
        float(steps.filter(kind="input")["duration"].sum()) / others
        if run.recorded and others
        else 0
    )


def _stages(run: Run, ops: pl.DataFrame, steps: int | None) -> dict[str, Stage]:
    """Returns the stages by path. If `steps` is None, the whole trace counts as one step."""
    stages: dict[str, Stage] = {}
    spans: dict[str, tuple[int, int]] = {}  # total duration and count
    names = dict(stage_names(run))
    for path, name, ns, count in ops.filter(ROLE == Role.STAGE)[
        "stage", "name", "duration", "count"
    ].rows():
        before = spans.get(_add(stages, path).id, (0, 0))
        spans[path] = before[0] + ns, before[1] + count
        names[path] = names.get(path, path) if name == path else name
    work = ops.filter(ROLE == Role.FUNCTION)
    for path in set(work["stage"]) - {UNKNOWN_STAGE}:
        _add(stages, path)
    for path, stage in stages.items():
        stage.name = stage.name if names.get(path, path) == path else names[path]
    sources = find_sources(run, {path: stage.name for path, stage in stages.items()})

    def reads(path: str) -> int | None:
        return inputs_for_each_output(path, sources[path].batch_size if path in sources else None)

    inclusive: dict[str, float] = {}
    for path in sorted(stages):  # consumers first
        (ns, count), parent = spans.get(path, (0, 0)), stages.get(parent_of(path))
        stages[path].calls = count / (steps or 1)
        if steps and parent is None:
            stages[path].calls = max(round(count / steps), 1)
        elif steps and parent and parent.calls and (each := reads(parent.id)):
            stages[path].calls = parent.calls * each
        elif parent and is_flattening(parent.id) and stages[path].calls > parent.calls * _KEPT:
            stages[path].calls = parent.calls  # it yields elements, not datasets
        inclusive[path] = ns / max(count, 1) * stages[path].calls
    inputs = {
        path: sum(ns for other, ns in inclusive.items() if parent_of(other) == path)
        for path in stages
    }
    own = {path: max(inclusive[path] - inputs[path], 0) for path in stages}

    functions: _Functions = defaultdict(lambda: defaultdict(float))
    for (path,), mine in work.group_by("stage"):
        is_plain = steps and maps_each_input(path) and not mine["type"].is_in(_CONTROL_FLOW).any()
        calls = stages[path].calls * (reads(path) or 0) if is_plain else 0
        for op_type, ns, count in mine["type", "duration", "count"].rows():
            functions[path][op_type] += ns / count * calls if calls else ns / (steps or 1)
    _share_unknown(functions, own, sources)

    for path, stage in stages.items():
        worked = sum(functions[path].values())
        only_waits = is_asynchronous(path) and (worked or not runs_function(path))
        stage.own_us = (worked if only_waits else max(own[path], worked)) / 1000
        heaviest = sorted(functions[path].items(), key=lambda item: (-item[1], item[0]))[:3]
        stage.ops = [OpTime(name, ns / 1000) for name, ns in heaviest]
        if source := sources.get(path):
            stage.source = source.name
            stage.function, stage.where = named(run, source)
        if run.recorded:  # otherwise only the number distinguishes two maps
            stage.name = " + ".join(re.findall(r"(\w+?)Dataset\w*:\d+", stage.name)) or stage.name
    _share_the_wait(stages, inclusive, inputs)
    return stages


def _share_the_wait(
    stages: dict[str, Stage], inclusive: dict[str, float], inputs: dict[str, float]
) -> None:
    """Splits the input wait among the stages, from the consumer upstream.

    A stage that works on many threads may cause no wait at all.
    """
    shares = {path: 1.0 for path in stages if parent_of(path) not in stages}
    for path in sorted(stages):
        stage, share = stages[path], shares.get(path, 0)
        work = stage.own_us * 1000
        if is_asynchronous(path) and inclusive[path]:
            is_starved = inputs[path] >= _STARVED * inclusive[path]
            # Calling a function for each element can cost far more than the ops in it.
            outweighs = 0 < inputs[path] < work and runs_function(path)
            kept = float(
                not is_starved and (outweighs or work > (inclusive[path] - inputs[path]) / 2)
            )
        else:
            below = inputs[path] or sum(
                one.own_us * 1000 for one in stages.values() if one.id.startswith(path + "::")
            )
            kept = work / (work + below or 1)
        stage.delay_share = share * kept
        children = [other for other in stages if parent_of(other) == path]
        for child in children:
            part = inclusive[child] / inputs[path] if inputs[path] else 1 / len(children)
            shares[child] = share * (1 - kept) * part


def _add(stages: dict[str, Stage], path: str) -> Stage:
    """Adds a stage and its consumers, whose spans are missing if they crossed the trace's edge."""
    if path not in stages:
        stages[path] = Stage(path, parent_of(path), path.rpartition("::")[2])
        if "::" in parent_of(path):
            _add(stages, parent_of(path))
    return stages[path]


def _share_unknown(
    functions: _Functions, own: dict[str, float], sources: dict[str, records.Stage]
) -> None:
    """Assigns ops to stages for TensorFlow 1, whose traces don't say which function an op is in.

    An op type goes to the only stage whose function contains it. Otherwise it goes to the stage,
    among those with a function, that kept its consumer waiting longest.
    """
    candidates = [path for path in own if runs_function(path)]
    for op_type, ns in functions.pop(UNKNOWN_STAGE, defaultdict()).items():
        having = [p for p in candidates if p in sources and op_type in (sources[p].op_types or ())]
        if having or candidates:
            functions[max(having or candidates, key=own.__getitem__)][op_type] += ns
