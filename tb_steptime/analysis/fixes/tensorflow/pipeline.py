"""Fixes for a slow `tf.data` pipeline."""

from __future__ import annotations

from ....dialects.tensorflow.stages import is_asynchronous
from ....model import records
from ....store.run import Run
from ...hints import RECORD
from ...pipeline import Pipeline, Stage
from .version import version


def _is_random(run: Run, stage: Stage) -> bool:
    made = (one for record in run.records(records.Dataset) for one in record.stages)
    mine = (one for one in made if stage.function and one.function == stage.function)
    types = [op.type for op in stage.ops] + [name for one in mine for name in one.op_types or ()]
    return any("Random" in name for name in types)


def for_slow_input(run: Run, found: Pipeline) -> tuple[str, str | None]:
    modern = version(run) >= (2, 4)
    tune = "tf.data.AUTOTUNE" if modern else "tf.data.experimental.AUTOTUNE"
    prefetching = any("Prefetch" in stage.id for stage in found.stages)
    prefetch = "" if prefetching else f"\ndataset = dataset.prefetch({tune})  # as the last stage"
    stage = found.slowest
    if stage is None and run.recorded:
        return "Prepare batches ahead of the step, on other threads or processes.", prefetch.strip()
    if stage is None:
        return "These logs don't show the stage. Record the run to see it, with its line.", RECORD

    call = f"dataset = dataset.map({stage.function or 'fn'}, num_parallel_calls={tune})"
    if stage.runs_python:
        fix = (
            "This stage runs Python, one element at a time. Write it with TensorFlow ops, or "
            "cache what it gives if that is the same in every epoch."
        )
        code = "dataset = dataset.cache()  # right after this stage"
    elif "Map" not in stage.id.rpartition("::")[2]:
        fix = "Read several files at once, or cache what this stage gives."
        code = f"dataset = files.interleave(read_file, num_parallel_calls={tune})"
    elif _is_random(run, stage):
        spare = "more cores" if is_asynchronous(stage.id) else "parallel calls"
        fix = f"Its result is random, so it cannot be cached. Give it {spare}, or whole batches."
        code = call
    else:
        fix = (
            "If its result is the same in every epoch and fits in memory, cache it, before any "
            "shuffle, repeat or random stage. Otherwise only run it in parallel."
        )
        code = f"{call}.cache()"
    return fix + (
        "" if run.recorded else " The recorder gives its function and line."
    ), code + prefetch
