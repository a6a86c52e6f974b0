"""Which stage of the input pipeline takes the time.

A stage's own time is its span less its input's. For an asynchronous stage that would be waiting,
so its own time is that of the ops of its function.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import polars as pl
from msgspec import Struct, field

from ..dialects.tensorflow.stages import UNKNOWN_STAGE, is_asynchronous, parent_of
from ..model import records
from ..model.roles import Role
from ..store.run import Run
from .layers import ROLE, with_ops
from .selection import LENGTH, WHOLE, Stretch, sample

_MATTERS = 0.1  # of the step: below this wait, no stage is called a bottleneck
_RUNS_FUNCTION = re.compile(r"Map|Filter|Interleave|Scan")


class OpTime(Struct, frozen=True):
    type: str
    us: float


class Stage(Struct):
    id: str
    parent: str | None
    name: str
    function: str | None = None
    where: str | None = None
    own_us: float = 0
    calls: float = 0
    ops: list[OpTime] = field(default_factory=list)
    bottleneck: bool = False

    @property
    def runs_python(self) -> bool:
        return self.id.endswith("Generator") or any("PyFunc" in op.type for op in self.ops)


class Pipeline(Struct, frozen=True):
    wait_us: float | None
    step_us: float | None
    stages: list[Stage]

    @property
    def slowest(self) -> Stage | None:
        working = (stage for stage in self.stages if stage.own_us)
        return max(working, key=lambda stage: stage.own_us, default=None)


def pipeline(run: Run, stretch: Stretch = WHOLE) -> Pipeline:
    chosen = sample(run, stretch)
    if not (steps := len(chosen.windows)):
        return Pipeline(None, None, [])
    sums = chosen.totals(run).group_by("op", "role").agg(pl.col("duration", "wall", "count").sum())
    ops = with_ops(run, sums.collect(), "name", "type", "category", "stage")
    after = int(chosen.windows["input_after"].sum())
    wait = float(ops.filter(category="input")["wall"].sum()) + after
    length = chosen.windows.select(LENGTH.sum()).item() + after

    inclusive: Counter[str] = Counter()
    stages: dict[str, Stage] = {}
    for path, name, ns, calls in (
        ops.filter(ROLE == Role.STAGE)
        .sort("op")
        .select("stage", "name", "duration", "count")
        .iter_rows()
    ):
        inclusive[path] += ns
        stage = _add(stages, path)
        stage.calls += calls / steps
        stage.name = stage.name if name == path else name
    functions: dict[str, Counter[str]] = defaultdict(Counter)
    for path, op_type, ns in (
        ops.filter(ROLE == Role.FUNCTION).select("stage", "type", "duration").iter_rows()
    ):
        functions[path][op_type] += ns
        if path != UNKNOWN_STAGE:
            _add(stages, path)
    own = {
        path: max(
            inclusive[path] - sum(ns for p, ns in inclusive.items() if parent_of(p) == path), 0
        )
        for path in stages
    }
    sources = _sources(run, stages)
    _share_unknown(functions, own, sources)
    for path, stage in stages.items():
        worked = functions[path].total()
        stage.own_us = (worked if is_asynchronous(path) else max(own[path], worked)) / steps / 1000
        stage.ops = [OpTime(name, ns / steps / 1000) for name, ns in functions[path].most_common(3)]
        if source := sources.get(path):
            stage.function, stage.where = source.function, source.defined or source.where
        if run.recorded:  # otherwise the number is all that tells two maps apart
            stage.name = " + ".join(re.findall(r"(\w+?)Dataset\w*:\d+", stage.name)) or stage.name

    # The root iterator is the consumer, and no stage.
    shown = [stages[path] for path in sorted(stages) if path.count("::") > 1]
    for stage in shown:
        stage.parent = stage.parent if stage.id.count("::") > 2 else None
    found = Pipeline(wait / steps / 1000, length / steps / 1000, shown)
    if found.slowest and wait > _MATTERS * length:
        found.slowest.bottleneck = True
    return found


def _add(stages: dict[str, Stage], path: str) -> Stage:
    """With its consumers, whose spans are missing if they crossed the edge of the trace."""
    if path not in stages:
        stages[path] = Stage(path, parent_of(path), path.rpartition("::")[2])
        if "::" in parent_of(path):
            _add(stages, parent_of(path))
    return stages[path]


def _sources(run: Run, stages: dict[str, Stage]) -> dict[str, records.Stage]:
    """The line of the user's pipeline behind each stage."""
    made = {stage.name: stage for r in run.records(records.Dataset) for stage in r.stages}
    sources = {}
    for path, stage in stages.items():
        named = [made[name] for name in re.findall(r"\w+:\d+", stage.name) if name in made]
        if named:
            sources[path] = next((one for one in named if one.function), named[0])
    if sources or not stages:
        return sources
    # TensorFlow 1 names no stages, so count those with a function, from the consumer's end.
    deepest = max(stages, key=lambda path: path.count("::")).split("::")
    paths = ["::".join(deepest[:depth]) for depth in range(2, len(deepest) + 1)]
    paths = [path for path in paths if _RUNS_FUNCTION.search(stages[path].name)]
    chains = []
    for name in made.keys() - {stage.input for stage in made.values()}:
        chain: list[records.Stage] = []
        link = made.get(name)
        while link and len(chain) < len(made):
            chain.append(link)
            link = made.get(link.input or "")
        chains.append([one for one in chain if one.function])
    fitting = [chain for chain in chains if len(chain) == len(paths)] or chains
    functions = {tuple(link.function for link in chain) for chain in fitting}
    return dict(zip(paths, fitting[0], strict=False)) if len(functions) == 1 else {}


def _share_unknown(
    functions: dict[str, Counter[str]], own: dict[str, int], sources: dict[str, records.Stage]
) -> None:
    """TensorFlow 1 doesn't say whose function an op is in.

    An op type goes to the only function that has it, and else to the stage with a function that
    kept its consumer waiting longest.
    """
    candidates = [path for path in own if _RUNS_FUNCTION.search(path.rpartition("::")[2])]
    for op_type, ns in functions.pop(UNKNOWN_STAGE, Counter()).items():
        having = [p for p in candidates if p in sources and op_type in (sources[p].op_types or ())]
        if having or candidates:
            functions[max(having or candidates, key=own.__getitem__)][op_type] += ns
