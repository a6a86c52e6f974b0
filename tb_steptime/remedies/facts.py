"""What the log shows of a run's options, its versions, and what its machine had to spare."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ..analysis.steps import known_steps
from ..model import records
from ..model.intervals import Spans
from ..store.run import Run


def options(run: Run, name: str) -> list[records.Option]:
    return [
        option for option in run.records(records.Option) if option.name == name and option.where
    ]


def facts(run: Run, name: str, *subjects: str | None) -> dict[str, records.Plain] | None:
    """What the recorder found, about `subjects` if given. None if it didn't look at them all."""
    found = [one.values for one in run.records(records.Option) if one.name == name]
    found = [values for values in found if not subjects or values.get("of") in subjects]
    if not found or set(subjects) - {values.get("of") for values in found}:
        return None
    return {key: value for values in reversed(found) for key, value in values.items() if value}


def lines_of(chosen: list[records.Option]) -> list[str | None]:
    return list(dict.fromkeys(option.where for option in chosen))


def number(value: object, default: int) -> int:
    """Only a whole number from a log may go into the user's code."""
    return value if type(value) is int and value > 0 else default


def epoch_steps(run: Run) -> float:
    """The steps in one pass over the training data."""
    passes = Counter(one.stage for one in run.records(records.Iterator))
    return known_steps(run) / (len(run.records(records.Epoch)) or max(passes.values(), default=1))


def threads_of(run: Run) -> records.Option:
    """How many threads the ops use, and which line set that. It has no values if none is known."""
    told = (one for one in reversed(run.records(records.Option)) if one.name == "threads")
    return next(told, records.Option("threads"))


def cores_of(run: Run) -> int:
    return next((one.cores for one in run.records(records.Process) if one.cores), 1)


def busy_cores(run: Run) -> float | None:
    """How many cores the process used on average, from its second step to its last."""
    starts = run.main_steps.filter(process=run.main_steps["process"][0])["start"]
    first, last = starts[min(1, len(starts) - 1)], starts[-1]
    samples = run.records(records.Sample)
    used = [(s.time, s.cpu_ns) for s in samples if s.cpu_ns and first <= s.time <= last]
    if len(used) < 2 or used[-1][0] == used[0][0]:
        return None
    return (used[-1][1] - used[0][1]) / (used[-1][0] - used[0][0])


def on_cores(run: Run, spans: Spans) -> tuple[float, float]:
    """The seconds within the spans that the training thread waited for a core, and ran on one."""
    waited = ran = 0.0
    for process in run.main_processes:
        samples = records.select(process.records, records.Sample)
        rows = [(s.time, s.core_wait_ns or 0, s.core_ns) for s in samples if s.core_ns is not None]
        if rows:
            times, *totals = np.array(rows).T
            waits, runs = (np.diff(np.interp(spans, times, one), axis=0).sum() for one in totals)
            waited, ran = waited + waits / 1e9, ran + runs / 1e9
    return waited, ran


def fetch_load(run: Run) -> float | None:
    """The training thread's CPU time as a share of its time in slow fetches, if that was timed."""
    last = max(run.records(records.Sample), key=lambda one: one.fetch_ns, default=None)
    return last.fetch_cpu_ns / last.fetch_ns if last and last.fetch_ns else None


def fits_in_memory(run: Run, size: float) -> bool:
    """Whether `size` bytes fit in half of the memory that the process left free at its peak."""
    whole = next((one.memory_bytes for one in run.records(records.Process) if one.memory_bytes), 0)
    peak = max((one.rss_bytes or 0 for one in run.records(records.Sample)), default=0)
    return size < (whole - peak) / 2


def version(run: Run, package: str = "tensorflow") -> tuple[int, ...]:
    """Major and minor; empty if unknown."""
    versions = records.framework_versions(run.records(records.Frameworks))
    return tuple(int(part) for part in versions.get(package, "").split(".")[:2] if part.isdecimal())


def has_keras_3(run: Run) -> bool:
    """Whether the run uses Keras 3. A script that imports `tf_keras` is using that instead."""
    return version(run, "keras") >= (3,) and not version(run, "tf_keras")


def autotune(run: Run) -> str:
    return "data.AUTOTUNE" if version(run) >= (2, 4) else "data.experimental.AUTOTUNE"
