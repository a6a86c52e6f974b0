"""Scripts with a planted fault, and what their fix is worth. Also used by the benchmarks."""

from typing import NamedTuple

import polars as pl

from tests.support import ROOT
from tests.workloads.recordings import WORKLOADS

OWN = ROOT / "tests/analysis/scripts"


class Case(NamedTuple):
    stack: str
    command: list
    finding: str
    subject: str


FAULTY = {
    "slow first save": Case(
        "tf1", [WORKLOADS / "tf1/slow_save.py"], "slow-first-save", "ModelCheckpoint"
    ),
    "growing graph": Case("tf1", [WORKLOADS / "tf1/graph_growth.py"], "graph-growth", "ctc_decode"),
    "slow map, TF 1": Case("tf1", [WORKLOADS / "tf1/input_bound.py"], "input-bound", "denoise"),
    "frequent saves": Case(
        "tf2", [WORKLOADS / "tf2/frequent_saves.py"], "save-overhead", "ModelCheckpoint"
    ),
    "slow map, TF 2": Case("tf2", [WORKLOADS / "tf2/input_bound.py"], "input-bound", "denoise"),
    "Python argument": Case("tf2", [WORKLOADS / "tf2/retracing.py"], "retracing", "train_step"),
    "slow callback": Case(
        "tf2", [OWN / "planted.py", "callback"], "python-gap", "summarise_weights"
    ),
    "slow generator": Case(
        "tf2", [OWN / "planted.py", "generator"], "input-bound", "slow_examples"
    ),
    "growing dataset": Case("tf2", [OWN / "planted.py", "datasets"], "graph-growth", "map"),
    "growing layer": Case("tf2", [OWN / "planted.py", "slowdown"], "slowdown", "net/recall"),
    "kept arrays": Case("tf2", [OWN / "planted.py", "memory"], "memory-growth", "process memory"),
    "slow worker": Case("tf2", [OWN / "cluster.py"], "straggler", "worker:1"),
}


def faults(run):
    return [finding for finding in run.findings if finding.severity == "fault"]


def training_seconds(run):
    """From the end of the first training step to the end of the last step or save."""
    steps = run.steps.filter(kind="train")
    ends = steps.select((pl.col("start_ns") + pl.col("duration_ns")) / 1e9).to_series()
    saves = [save["start"] + save["duration_s"] for save in run.saves.iter_rows(named=True)]
    return max([ends.max(), *saves]) - ends.min() - run.budget.get("recorder", 0)
