"""The layer sections of the human-readable report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..analysis import layers
from ..model.rows import is_layer
from ..model.units import counted, flops, percent, size
from ..store.run import Run
from .blocks import MOST_ROWS, SEE_THE_REST, Block, Heading, Table, micros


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
    if len(shown) < len(tree):
        yield f"{counted(len(tree) - len(shown), 'lighter layer')} left out. {SEE_THE_REST}"
    sized = [(depth, row) for depth, row in shown if row.kind == "layer"]
    if any(row.parameters or row.flops for _, row in sized):
        yield from (Heading("Layer sizes"), _size_table(sized))
    types = layers.table(run, grouping="type")
    yield from (
        Heading("Heaviest op types"),
        _layer_table("op type", [(0, row) for row in types.rows[:8]], types),
    )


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
    is_eager = any(row.python_us for row in table.rows)
    header += ["Python and dispatch"] * is_eager
    cells = []
    for depth, row in rows:
        line = [
            "  " * depth
            + row.name
            + (" (partly inferred)" if row.inferred_us > row.op_us / 20 else "")
        ]
        line += map(
            micros, (row.op_us, row.forward_us, row.backward_us, row.optimizer_us, row.wall_us)
        )
        line += [
            micros(row.host_us),
            f"{row.executions:,.0f}",
            f"{row.kernels:,.0f}",
        ] * table.has_device
        line += [size(row.bytes) if row.bytes else "–"] * table.has_memory
        cells.append(line + [micros(row.python_us)] * is_eager)
    return Table(header, cells, range(1, len(header)))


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
