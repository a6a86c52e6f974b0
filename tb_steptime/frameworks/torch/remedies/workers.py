"""How many workers a `DataLoader` should have, and what they would save."""

from __future__ import annotations

import math
from statistics import median
from typing import NamedTuple

from ....analysis.loaders import passes, work
from ....analysis.selection import WHOLE
from ....analysis.steps import spans_of
from ....ledger.samples import spent
from ....model import records, units
from ....remedies.facts import busy_cores, cores_of, fetch_load, number, threads_of
from ....store.run import Run

_WAITING_WORKERS, _MOST_WORKERS = 4, 16


class Gain(NamedTuple):
    saves: float
    """The share of the wait."""
    why_not: str
    is_starved: bool
    """Whether training waits for longer than it works."""


def wanted_workers(run: Run, loader: records.Loader) -> int:
    """One for each of this rank's cores, or more if making a batch is mostly waiting."""
    cores = min(_cores(run), _MOST_WORKERS)
    if _load(run, loader) >= 0.5:
        return cores
    return min(2 * loader.workers, _MOST_WORKERS) or max(cores, _WAITING_WORKERS)


def gain_from(
    run: Run, loader: records.Loader, workers: int, persists: bool, is_forked: bool
) -> Gain:
    """Workers hide the wait behind training, as far as there are cores, and take time to start."""
    mine = [one for one in passes(run) if one.iterator.stage == loader.name]
    waited = max((sum(sum(one.waits) + one.inside for one in mine) - _first_wait(run)) / 1e9, 1e-9)
    start, end = spans_of(run.main_steps)
    rest, cores = max((end[-1] - start[0]) / 1e9 - waited, 0), _cores(run)
    making = max(work(run, WHOLE).total() / 1e9, waited) if loader.workers else waited
    computing = making * _load(run, loader)
    threads = number(threads_of(run).values.get("count"), cores)
    measured = (busy_cores(run) or threads) * (rest + waited) - computing * (not loader.workers)
    training = min(max(measured, 0), rest * min(threads, cores))
    after = max(rest, making / max(workers, 1), (training + computing) / cores)
    added = max(workers - loader.workers, 0)
    each = _startup(run, loader, is_forked)
    starting = each * math.ceil(added / cores) * (1 if persists else len(mine))
    hidden = (rest + waited - after) * bool(added)
    why_not = "there is no core to spare for them"
    if starting > hidden / 2 > 0:
        why_not = f"they would take about {units.duration(starting)} to start"
    return Gain(min(max((hidden - starting) / waited, 0), 1), why_not, waited > rest)


def _cores(run: Run) -> int:
    return max(cores_of(run) // (sum(process.is_rank for process in run.processes) or 1), 1)


def _first_wait(run: Run) -> int:
    """The wait before the first step, which is start-up."""
    before = run.steps.filter(run.steps["start"] < run.main_steps["start"][0])
    return int(before.filter(kind="input", name="next")["duration"].sum())


def _load(run: Run, loader: records.Loader) -> float:
    """The share of the time spent on making batches that is computing, and not waiting."""
    if not loader.workers:
        load = fetch_load(run)
        return 1 if load is None else min(load, 1)
    samples = [one for one in run.records(records.Stacks) if one.cpu_ns is not None]
    busy = sum(ns for one in samples for _, ns in one.stacks)
    return min(sum(one.cpu_ns or 0 for one in samples) / busy, 1) if busy else 1


def _startup(run: Run, loader: records.Loader, is_forked: bool) -> float:
    """The seconds that a worker takes to start. One that is not forked repeats the imports."""
    mine = [one for one in passes(run) if one.iterator.stage == loader.name and one.waits]
    if not (loader.workers and mine):
        imports = (one.seconds for one in spent(run) if one.activity == "importing")
        return 0 if is_forked else sum(imports)
    batch = work(run, WHOLE).total() / sum(len(one.waits) for one in mine)
    starts = mine[:1] if loader.persistent else mine
    return median(one.iterator.duration_ns + max(one.waits[0] - batch, 0) for one in starts) / 1e9
