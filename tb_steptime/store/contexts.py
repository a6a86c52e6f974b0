"""Which model each traced step ran. Two models may use one name for different ops and layers."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from ..dialects.flops import UNKNOWN, flops_of
from ..dialects.known import Known
from ..frameworks.layers import LayerMap
from ..frameworks.tensorflow.dialect.flops import shapes_of, with_flops
from ..model import records
from ..model.records import Holding, LayerFacts, Record, TracedStep, select
from ..model.runs import profile_folder
from ..model.trace import Op

_FEEDS = ("_Arg", "IteratorGetNext", "QueueDequeueMany", "QueueDequeueUpTo")


class Context(Struct):
    """What is known of the model behind some traced steps."""

    layers: dict[str, LayerFacts] = field(default_factory=dict)
    batch_size: int | None = None
    """Inferred from the shapes of the model's ops."""
    flops: dict[Op, int] = field(default_factory=dict)
    """For the ops that a trace alone is not enough to count."""
    variables: list[Holding] = field(default_factory=list)
    """The memory of those that a session's ops use."""


def _flops(products: list[records.Product]) -> dict[str, dict[str, int | None]]:
    """Sums by row, or by op where no layer made it. One unknown size makes a sum unknown."""
    by_row: dict[str, int | None] = {}
    by_op: dict[str, int | None] = {}
    for one in products:
        sums, key = (by_op, one.op) if one.op else (by_row, one.row)
        before, count = sums.get(key, 0), flops_of(one.type, one.inputs, one.output, one.options)
        sums[key] = None if before is None or count == UNKNOWN else before + one.times * count
    return {"flops": by_row, "op_flops": by_op}


def _traced_steps(log: Sequence[Record]) -> list[TracedStep]:
    """In order of time, and with their FLOPs."""
    counted = {one.id: _flops(one.products) for one in select(log, records.Products)}
    steps = sorted(select(log, TracedStep), key=lambda step: step.start)
    return [replace(step, **counted.get(step.products or 0, {})) for step in steps]


class Contexts:
    """Numbers the sets of graphs that traced steps ran. 0 is for steps with no recorder note."""

    def __init__(self, logs: Mapping[str, Sequence[Record]]) -> None:
        self._logs = logs
        self._steps = {path: _traced_steps(mine) for path, mine in logs.items()}
        self._makers = {
            one.path: path for path, mine in logs.items() for one in select(mine, records.Profiled)
        }
        self._keys: dict[tuple[str, tuple[int, ...]], int] = {("", ()): 0}
        self._models: dict[tuple[str, int], list[records.Model]] = defaultdict(list)
        for path, mine in logs.items():
            for model in select(mine, records.Model):
                self._models[path, model.id].append(model)
        self._held: dict[tuple[str, int | None], list[Holding]] = {
            (path, one.id): one.holdings
            for path, mine in logs.items()
            for one in select(mine, records.Held)
        }
        self._known = {"": Known.of(record for mine in logs.values() for record in mine)}

    def find(self, source: str, start: int, end: int) -> tuple[int, TracedStep | None]:
        """The context of a traced step in the file `source`, and the recorder's note on it."""
        maker = source if source in self._logs else self._makers.get(profile_folder(source))
        middle = (start + end) // 2
        for path in [maker] if maker and self._steps[maker] else self._steps:
            at = bisect_right(self._steps[path], middle, key=lambda step: step.start) - 1
            if at >= 0 and start <= (step := self._steps[path][at]).start + step.duration_ns:
                return self._keys.setdefault((path, tuple(step.models)), len(self._keys)), step
        return 0, None

    def held(self, context: int, step: TracedStep) -> list[Holding]:
        return self._held.get((list(self._keys)[context][0], step.held), [])

    def __len__(self) -> int:
        return len(self._keys)

    def describe(self, number: int, ops: Sequence[Op]) -> tuple[LayerMap, Context]:
        path, ids = list(self._keys)[number]
        if path not in self._known:
            self._known[path] = Known.of(self._logs[path])
        models = [model for each in ids for model in self._models[path, each]]
        layers = LayerMap(ops, self._known[path].about(models))
        facts = {layer.path: layer for model in models for layer in model.layers}
        parameters, outputs = layers.graph.parameters(), layers.graph.outputs()
        for row in {*parameters, *outputs} - facts.keys():
            output = outputs.get(row)
            shape = tuple(shapes_of(output)[0]) if output else None
            size = parameters.get(row, 0) if parameters else None
            facts[row] = LayerFacts(
                row, None, size, shape, (output.dtype or None) if output else None
            )
        fed = (shape for op in ops if op.type.startswith(_FEEDS) for shape in shapes_of(op))
        sizes = Counter(shape[0] for shape in fed if shape).most_common(1)
        batch = sizes[0][0] if sizes else None
        return layers, Context(facts, batch, _einsums(ops, models), layers.graph.holdings())


def _einsums(ops: Sequence[Op], models: Sequence[records.Model]) -> dict[Op, int]:
    """Counts a session's einsums. `ops` are of many steps, so one whose shape varies is no use."""
    equations = {name: one for model in models for name, one in model.equations.items()}
    if not equations:
        return {}
    shapes = Counter(name for name, _ in {(op.name, op.shapes) for op in ops if op.shapes})
    steady = [op for op in ops if shapes[op.name] == 1]
    counted = zip(steady, with_flops(steady, equations), strict=True)
    return {op: one.flops for op, one in counted if op.name in equations}
