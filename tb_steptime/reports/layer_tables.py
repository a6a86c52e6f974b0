"""The layer sections of the human-readable report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from ..analysis import layers
from ..model.rows import is_layer
from ..model.units import flops, percent, size
from ..store.run import Run
from .blocks import MOST_ROWS, Block, Heading, Table, left_out, micros, shortened


def about_layers(run: Run) -> Iterator[Block]:
    table = layers.table(run)
    if not table.steps:
        return
    owned = ""
    if table.attributed is not None and table.owned is not None:
        owned = f" {percent(table.attributed)} of compute op time has a layer"
        if (more := table.owned - table.attributed) >= 0.01:
            owned += f", and {percent(more)} is the loss, metrics or the optimizer's shared work"
        owned += "."
    yield from (Heading("Layers"), table.note + owned)
    tree = list(_tree(table.rows))
    # In a long table, keep the costliest rows and every row that is not a layer.
    floor = sorted((row.op_us for _, row in tree), reverse=True)[:MOST_ROWS][-1]
    shown = [(depth, row) for depth, row in tree if row.op_us >= floor or not is_layer(row.name)]
    yield _layer_table("layer", shown, table)
    yield from left_out(len(tree) - len(shown), "lighter layer")
    sized = [(depth, row) for depth, row in shown if row.kind == "layer"]
    if any(row.parameters or row.flops for _, row in sized):
        yield from (Heading("Layer sizes"), _size_table(sized))
    types = layers.table(run, grouping="type")
    yield Heading("Heaviest op types")
    yield _layer_table("op type", [(0, row) for row in types.rows[:8]], types)


def _tree(rows: list[layers.Row]) -> Iterator[tuple[int, layers.Row]]:
    """Yields each layer's depth and its totals including sublayers, in outline order."""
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
            (layers.total(shortened(path.rpartition("/")[2]), members[path]), path)
            for path in children[parent]
        ]
        for row, path in sorted(totals, key=lambda e: (not is_layer(e[1]), -e[0].op_us, e[1])):
            yield depth, row
            yield from walk(path, depth + 1)

    return walk("", 0)


def _layer_table(title: str, rows: list[tuple[int, layers.Row]], table: layers.LayerTable) -> Table:
    columns: dict[str, Callable[[layers.Row], str]] = {
        "device time" if table.has_device else "op time": lambda row: micros(row.op_us),
        "forward": lambda row: micros(row.forward_us),
        "backward": lambda row: micros(row.backward_us),
        "optimizer": lambda row: micros(row.optimizer_us),
        "wall": lambda row: micros(row.wall_us),
    }
    if table.has_device:
        columns["host time"] = lambda row: micros(row.host_us)
        columns["executions"] = lambda row: f"{row.executions:,.0f}"
        columns["kernels"] = lambda row: f"{row.kernels:,.0f}"
    if any(row.peak_bytes for row in table.rows):
        columns["memory"] = lambda row: size(row.peak_bytes) if row.peak_bytes else "–"
    elif table.has_memory:
        columns["allocated"] = lambda row: size(row.bytes) if row.bytes else "–"
    if any(row.python_us for row in table.rows):
        columns["Python and dispatch"] = lambda row: micros(row.python_us)
    cells = []
    for depth, row in rows:
        mark = " (partly inferred)" if row.inferred_us > row.op_us / 20 else ""
        cells.append(["  " * depth + row.name + mark, *(cell(row) for cell in columns.values())])
    return Table([title, *columns], cells, range(1, len(columns) + 1))


def _size_table(rows: list[tuple[int, layers.Row]]) -> Table:
    cells = [
        [
            "  " * depth + row.name,
            f"{row.parameters:,}" if row.parameters else "–",
            "not known" if row.flops is None else flops(row.flops) if row.flops else "–",
            f"{flops(row.flops_per_s)}/s" if row.flops_per_s else "–",
            _output(row),
        ]
        for depth, row in rows
    ]
    return Table(["layer", "parameters", "forward", "achieved", "output"], cells, range(1, 4))


def _output(row: layers.Row) -> str:
    sizes = ["?" if one is None else str(one) for one in row.output_shape or ()]
    return "" if row.output_shape is None else f"{row.dtype or ''}[{', '.join(sizes)}]"
