"""The short report: the verdict, each fault with its evidence, and a line on everything else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..analysis import layers
from ..model.units import counted, duration, percent, size
from ..store.run import Run
from ..views.memory import memory
from ..views.overview import overview
from . import prose
from .blocks import Block, Heading, Table, micros
from .diagnosis import about_checks, about_code, about_findings
from .layer_tables import about_layers
from .memory import about_memory
from .ranks import about_ranks

_MOST_LAYERS = 3
_LEAST_SHARE = 0.01
_Section = Callable[[Run], Iterable[Block]]


def _heaviest_layers(run: Run) -> Iterator[Block]:
    table = layers.table(run)
    whole = sum(row.op_us for row in table.rows if row.kind in ("layer", "compute"))
    own = (row for row in table.rows if row.kind == "layer" and row.op_us)
    if heaviest := sorted(own, key=lambda row: -row.op_us)[:_MOST_LAYERS]:
        rows = [[row.name, micros(row.op_us), percent(row.op_us / whole)] for row in heaviest]
        time = "device time" if table.has_device else "op time"
        title = f"heaviest layers in {counted(table.steps, 'traced step')}"
        yield Table([title, f"own {time}", "of compute"], rows, range(1, 3))


def _peak(run: Run) -> Iterator[Block]:
    found = memory(run)
    if found.peak_bytes and found.basis != "failure":
        source = "XLA plans" if found.basis == "planned" else "A traced step holds"
        yield f"{source} {size(found.peak_bytes)} of memory at the peak."


def _longest_save(run: Run) -> Iterator[Block]:
    saves = [one for one in overview(run).saves if one.kind == "save"]
    if any(one.state != "done" for one in overview(run).saves):
        yield from prose.about_saves(run)
    elif saves:
        longest = max(saves, key=lambda one: one.duration_s or 0)
        time = f"; the longest took {prose.took(longest)}" if longest.duration_s else ""
        yield f"{counted(len(saves), 'save')}{time}."


class _Topic(NamedTuple):
    whole: _Section
    short: _Section = lambda _: ()


_TOPICS = {
    "memory": _Topic(about_memory, _peak),
    "saves": _Topic(prose.about_saves, _longest_save),
    "layers": _Topic(about_layers, _heaviest_layers),
    "ranks": _Topic(about_ranks),
    "code": _Topic(about_code),
    "pipeline": _Topic(prose.about_pipeline),
}
"""By the panel that shows a finding's evidence. A fault gets its topic whole."""


def report(run: Run) -> list[Block]:
    whole = overview(run)
    faults = [one for one in whole.findings if one.severity == "fault"]
    wanted = {one.focus.panel for one in faults if one.cost_s or one.focus.panel != "code"}
    blocks = [prose.title(run), *about_findings(run, is_brief=True), *about_checks(run)]
    blocks += [Heading("Where the time went", 2 if faults else 3), *_pace(run)]
    short = [b for name, one in _TOPICS.items() if name not in wanted for b in one.short(run)]
    blocks += [*(one for one in short if isinstance(one, str)), *_budget(run)]
    blocks += (one for one in short if not isinstance(one, str))
    blocks += (b for name, one in _TOPICS.items() if name in wanted for b in one.whole(run))
    lacking = ", and what these logs lack" * bool(whole.hints)
    return [*blocks, f"`--full` has every layer, line and save{lacking}."]


def _pace(run: Run) -> Iterator[Block]:
    whole = overview(run)
    yield prose.pace(whole.steps)
    yield from prose.about_epochs(run)
    if len(whole.fits) > 1:
        yield f"There are {len(whole.fits):,} fits, and `--fit N` reports on one."
    if whole.restarts:
        down = duration(sum(one.downtime_s for one in whole.restarts))
        yield f"{counted(len(whole.restarts), 'restart')}, with {down} of downtime."


def _budget(run: Run) -> Iterator[Block]:
    found = overview(run).budget
    large = [one for one in found.parts if one.seconds >= _LEAST_SHARE * found.total_s]
    if large:
        yield prose.budget_table(sorted(large, key=lambda one: -one.seconds), found.total_s)
