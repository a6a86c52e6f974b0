"""A report for people, as blocks that the text and Markdown renderers lay out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis import layers
from ..analysis.compare import Change, Comparison
from ..analysis.overview import Overview, overview
from ..analysis.pipeline import pipeline
from ..model.rows import is_layer
from ..model.units import counted, duration, percent, size
from ..store.run import Run

_ROWS = 40
_REST = "The JSON and CSV formats list them all."


class Heading(NamedTuple):
    text: str
    level: int = 2


class Code(NamedTuple):
    text: str


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    """A first cell may be indented with spaces."""
    numeric: range


Block = Heading | Code | Table | str


def report(run: Run) -> list[Block]:
    whole = overview(run)
    blocks: list[Block] = [Heading(f"{run.name}: {duration(whole.duration_s)}", 1)]
    for section in (
        _findings(whole),
        _budget(whole),
        _steps(whole),
        _layers(run),
        _pipeline(run),
        _saves(whole),
    ):
        blocks += section
    if whole.hints:
        blocks += [Heading("Not in these logs"), *(hint.text for hint in whole.hints)]
        blocks += map(Code, dict.fromkeys(hint.code for hint in whole.hints if hint.code))
    return blocks


def _us(microseconds: float | None) -> str:
    return duration(microseconds / 1e6) if microseconds else "–"


def _findings(whole: Overview) -> Iterator[Block]:
    yield Heading("Findings")
    if not any(finding.severity == "fault" for finding in whole.findings):
        yield "No fault found." if whole.steps.kind else "The logs hold no steps to judge."
    for finding in whole.findings:
        place = f" at {finding.where}" if finding.where else ""
        yield Heading(f"{finding.severity.capitalize()}: {finding.id}{place}", 3)
        yield f"{finding.summary} {finding.evidence}"
        if finding.severity == "fault":
            yield f"Fix: {finding.fix}"
            yield from [Code(finding.fix_code)] if finding.fix_code else []


def _budget(whole: Overview) -> Iterator[Block]:
    if whole.budget.parts:
        total = whole.budget.total_s
        rows = [
            [p.label, duration(p.seconds), percent(p.seconds / total), p.basis]
            for p in whole.budget.parts
        ]
        yield from (
            Heading("Time budget"),
            Table(["", "time", "share", "basis"], rows, range(1, 3)),
        )


def _steps(whole: Overview) -> Iterator[Block]:
    steps = whole.steps
    yield Heading("Steps")
    if steps.median_s is None or steps.p95_s is None:
        yield steps.source
        return
    others = ", ".join(
        f"{count:,} {kind}" for kind, count in steps.kinds.items() if kind != steps.kind
    )
    yield (
        f"{counted(steps.count, f'{steps.kind} step')}, {steps.traced:,} traced: median "
        f"{duration(steps.median_s)}, 95th percentile {duration(steps.p95_s)}. {steps.source}"
        + (f" Other steps: {others}." if others else "")
    )


def _layers(run: Run) -> Iterator[Block]:
    table = layers.table(run)
    if not table.steps:
        return
    owned = (
        f" {percent(table.attributed)} of compute op time has a layer."
        if table.attributed is not None
        else ""
    )
    yield from (Heading("Layers"), table.note + owned)
    tree = list(_tree(table.rows))
    # Of a long table, keep the heaviest rows, and all that have no layer.
    floor = sorted((row.op_us for _, row in tree), reverse=True)[:_ROWS][-1]
    shown = [(depth, row) for depth, row in tree if row.op_us >= floor or not is_layer(row.name)]
    yield _layer_table("layer", shown, table)
    if len(shown) < len(tree):
        yield f"{counted(len(tree) - len(shown), 'lighter layer')} left out. {_REST}"
    types = layers.table(run, grouping="type")
    yield from (
        Heading("Heaviest op types"),
        _layer_table("op type", [(0, row) for row in types.rows[:8]], types),
    )


def _tree(rows: list[layers.Row]) -> Iterator[tuple[int, layers.Row]]:
    """Each layer with all that is inside it, in the order of an outline."""
    members: dict[str, list[layers.Row]] = defaultdict(list)
    children: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        path = row.name
        while path:
            members[path].append(row)
            parent = path.rpartition("/")[0]
            children[parent].add(path)
            path = parent

    def walk(parent: str, depth: int) -> Iterator[tuple[int, layers.Row]]:
        totals = [
            (layers.total(path.rpartition("/")[2], members[path]), path)
            for path in children[parent]
        ]
        for row, path in sorted(totals, key=lambda e: (not is_layer(e[1]), -e[0].op_us, e[1])):
            yield depth, row
            yield from walk(path, depth + 1)

    return walk("", 0)


def _layer_table(title: str, rows: list[tuple[int, layers.Row]], table: layers.LayerTable) -> Table:
    header = [
        title,
        "device time" if table.has_device else "op time",
        "forward",
        "backward",
        "optimizer",
        "wall",
    ]
    header += ["host time", "executions", "kernels"] * table.has_device + [
        "memory"
    ] * table.has_memory
    cells = []
    for depth, row in rows:
        phases = row.forward_us, row.backward_us, row.optimizer_us
        line = [
            "  " * depth
            + row.name
            + (" (partly inferred)" if row.inferred_us > row.op_us / 20 else "")
        ]
        line += map(
            _us,
            (row.op_us, *(phases if row.kind in ("layer", "compute") else (0, 0, 0)), row.wall_us),
        )
        line += [
            _us(row.host_us),
            f"{row.executions:,.0f}",
            f"{row.kernels:,.0f}",
        ] * table.has_device
        cells.append(line + [size(row.bytes) if row.bytes else "–"] * table.has_memory)
    return Table(header, cells, range(1, len(header)))


def _pipeline(run: Run) -> Iterator[Block]:
    found = pipeline(run)
    if found.stages:
        rows = [
            [
                stage.name,
                _us(stage.own_us),
                " ".join(filter(None, [stage.function, stage.where])),
                "bottleneck" * stage.bottleneck,
            ]
            for stage in found.stages
        ]
        yield Heading("Input pipeline")
        yield (
            f"A traced step waits {duration((found.wait_us or 0) / 1e6)} for input. Each stage "
            "reads from the one below it."
        )
        yield Table(["stage", "own time", "function", ""], rows, range(1, 2))


def _saves(whole: Overview) -> Iterator[Block]:
    if not whole.saves:
        return
    longest = {
        save.id
        for save in sorted(whole.saves, key=lambda save: -(save.duration_s or 0))[: _ROWS // 2]
    }
    rows = [
        [
            save.kind if save.state == "done" else f"{save.kind} ({save.state})",
            "–" if save.step is None else f"{save.step:,}",
            "–"
            if save.duration_s is None
            else "≤ " * (save.basis == "bounded") + duration(save.duration_s),
            size(save.bytes) if save.bytes else "–",
            save.basis,
            save.where or (save.path or "").rpartition("/")[2],
        ]
        for save in whole.saves
        if save.id in longest
    ]
    yield from (
        Heading("Saves"),
        Table(["", "step", "duration", "size", "basis", "where"], rows, range(1, 4)),
    )
    if len(rows) < len(whole.saves):
        yield f"{counted(len(whole.saves) - len(rows), 'quicker save')} left out. {_REST}"


def comparison(found: Comparison) -> list[Block]:
    budget = [
        [
            part.label,
            duration(part.base_s),
            duration(part.new_s),
            "+" * (part.new_s > part.base_s) + duration(part.new_s - part.base_s),
        ]
        for part in found.budget
    ]
    blocks: list[Block] = [Heading(f"{found.new} against {found.base}", 1), found.summary]
    blocks += [
        Heading("Time budget"),
        Table(["", "base", "new", "difference"], budget, range(1, 4)),
    ]
    if found.layers:
        shown = [
            c for i, c in enumerate(found.layers) if i < _ROWS or c.verdict in ("added", "removed")
        ]
        header = ["layer", "base", "new", "change", "given the noise", ""]
        blocks += [
            Heading("Op time in a traced step"),
            Table(header, list(map(_change, shown)), range(1, 5)),
        ]
        if len(shown) < len(found.layers):
            blocks.append(
                f"{counted(len(found.layers) - len(shown), 'smaller change')} left out. {_REST}"
            )
    return blocks


def _change(change: Change) -> list[str]:
    interval = (
        "–"
        if change.low is None or change.high is None
        else f"{change.low:+.0%} to {change.high:+.0%}"
    )
    relative = "–" if change.change is None else f"{change.change:+.0%}"
    return [change.name, _us(change.base), _us(change.new), relative, interval, change.verdict]
