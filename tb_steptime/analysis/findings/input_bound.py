"""Steps wait for their input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ...model import records, units
from ...model.stages import is_asynchronous
from ...store.run import Run
from ..hints import RECORD
from ..pipeline import Stage, pipeline
from ..stacks import culprit
from ..steps import coverage
from ..waiting import step_waits, traced_waits
from .finding import WORTH_TELLING, Finding, Focus, explained, severity, training_seconds, version

ID = "input-bound"
_SHARE = 0.15


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Finding]:
    steps = step_waits(run)
    fetches = run.steps.filter(kind="input", warmup=False)
    if steps.is_empty():
        return
    inside = 0.0 if run.kind == "input" else float(steps["wait"].sum())
    between = float(fetches["duration"].sum())
    # A profile alone also shows the waits between its steps.
    if all(process.basis == "traced" for process in run.main_processes):
        inside = max(inside, float(traced_waits(run)["wait"].sum()))
    waited = (inside + between) / 1e9
    share = min(waited / max(training_seconds(run), 1e-9), 1)
    cost = waited * coverage(run) - explained(
        [f for f in earlier if "dataset stage" in f.summary], "graph-growth"
    )
    if share < _SHARE or cost < max(WORTH_TELLING, waited / 2):
        return
    # Waiting that ends, as when a cache has filled, is warm-up.
    waits = pl.concat(
        [
            steps.select("start", "wait"),
            fetches.select("start", wait=pl.col("duration").cast(pl.Float64)),
        ]
    )
    second_half = steps.tail(-(-len(steps) // 2))
    late = waits.filter(pl.col("start") >= second_half["start"][0])["wait"].sum()
    lasting = late >= _SHARE * second_half["duration"].sum() or not steps["wait"].sum() + between

    evidence = f"Steps wait {units.duration(waited / steps['count'].sum())} on average for input"
    if inside > between and not (steps["traced"].all() and coverage(run) == 1):
        traced = traced_waits(run)
        evidence += (
            f", extrapolated to {round(steps['count'].sum() * coverage(run)):,} steps from "
            f"{units.counted(len(traced), 'traced step')} that waited "
            f"{units.percent(float(np.sum(traced['wait'].to_numpy()) / traced['length'].sum()))} of their time"
        )
    evidence += "." if lasting else ". Only the early steps do, as when a cache fills."
    stages = pipeline(run).stages
    stage = max(stages, key=lambda one: one.own_us, default=None)
    stage = stage if stage and stage.own_us else None
    python = culprit(record for record in run.records(records.Stacks) if record.during == "input")
    subject = (stage.function or stage.name) if stage else _fetcher(fetches)
    where = stage.where if stage else None
    if python and (stage is None or _runs_python(stage)):
        subject, where = python.function, python.where
    if stage:
        ops = ", ".join(op.type for op in stage.ops)
        evidence += (
            f" The slowest stage is {stage.name}{f' ({stage.function})' if stage.function else ''}, with "
            f"{units.duration(stage.own_us / 1e6)} of work in each step{f', mostly in {ops}' if ops else ''}."
        )
    fix, code = _fix(run, stage, stages)
    yield Finding(
        id=ID,
        subject=subject,
        summary=f"Training waits for input {units.percent(share)} of the time, {units.duration(cost)} in all"
        + (f"; the bottleneck is {subject}." if stage or python else "."),
        cost_s=cost,
        severity=severity(run, cost, _SHARE) if lasting else "info",
        where=where,
        evidence=evidence,
        fix=fix,
        fix_code=code,
        focus=Focus("pipeline"),
    )


def _runs_python(stage: Stage) -> bool:
    return stage.id.endswith("Generator") or any("PyFunc" in op.type for op in stage.ops)


def _fetcher(fetches: pl.DataFrame) -> str:
    return str(fetches["name"].mode().sort()[0]) if len(fetches) else "IteratorGetNext"


def _fix(run: Run, stage: Stage | None, stages: list[Stage]) -> tuple[str, str | None]:
    tune = (
        "tf.data.AUTOTUNE"
        if version(run, "tensorflow") >= (2, 4)
        else "tf.data.experimental.AUTOTUNE"
    )
    prefetch = (
        ""
        if any("Prefetch" in one.id for one in stages)
        else f"\ndataset = dataset.prefetch({tune})  # last"
    )
    if stage is None:
        if run.recorded:
            return (
                "Prepare batches ahead of the step, on other threads or processes.",
                prefetch.strip(),
            )
        return (
            "These logs don't show the stage. Record the run to see it, with its function and line.",
            RECORD,
        )
    kind = stage.id.rpartition("::")[2]
    hint = "" if run.recorded else " The recorder gives its function and line."
    if _runs_python(stage):
        return (
            "This stage runs Python, one element at a time. Write it with TensorFlow ops, or cache "
            f"what it gives if that is the same in every epoch.{hint}",
            f"dataset = dataset.cache()  # right after this stage{prefetch}",
        )
    if "Map" in kind:
        made = [
            s
            for r in run.records(records.Dataset)
            for s in r.stages
            if s.function == stage.function
        ]
        types = [op.type for op in stage.ops] + [
            name for s in made if stage.function for name in s.op_types or ()
        ]
        call = f"dataset = dataset.map({stage.function or 'fn'}, num_parallel_calls={tune})"
        if any("Random" in name for name in types):
            spare = "more cores" if is_asynchronous(stage.id) else "parallel calls"
            return (
                f"Its result is random, so it cannot be cached. Give it {spare}, or apply it to whole batches.{hint}",
                call + prefetch,
            )
        return (
            "If its result is the same in every epoch and fits in memory, cache it, before any shuffle, "
            f"repeat or random stage. Otherwise run it in parallel.{hint}",
            f"{call}.cache(){prefetch}",
        )
    return (
        f"Read several files at once, or cache what this stage gives.{hint}",
        f"dataset = files.interleave(read_file, num_parallel_calls={tune}){prefetch}",
    )
