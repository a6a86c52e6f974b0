"""What a run's logs lack, and how to get it."""

from __future__ import annotations

import shlex

import polars as pl
from msgspec import Struct

from ..model import records
from ..model.units import counted, duration
from ..store.run import Run
from . import layers
from .pipeline import pipeline
from .selection import main_windows, moments
from .steps import known_steps

_ENOUGH_MOMENTS, _STEPS_APART = 8, 25
_NAMES = "Traces don't name your functions. The recorder adds each one's name and line."


class Hint(Struct, frozen=True):
    topic: str
    text: str
    code: str | None = None


def record_command(run: Run, *options: str) -> str:
    """The command that records a script into this run's directory."""
    return shlex.join(
        ["tb-steptime", "record", "--logdir", run.logdir, *options, "--", "python", "train.py"]
    )


def hints(run: Run) -> list[Hint]:
    if run.framework == "onnx":  # the recorder cannot add to ONNX Runtime's profiles
        return []
    few = few_traces(run)
    topics = _about_flops, _about_steps, _about_layers, _about_memory, _about_saves, _about_pipeline
    found = [Hint("traces", few) if few else None, *(about(run) for about in topics)]
    return [*_not_recorded(run), *filter(None, found)]


def few_traces(run: Run) -> str | None:
    """Returns a hint if the tracing budget kept the recorder from taking enough traces."""
    traces = moments(main_windows(run))
    wanted = min(_ENOUGH_MOMENTS, -(-known_steps(run) // _STEPS_APART))
    models = (
        run.main_steps.group_by("model").agg(pl.sum("count")).filter(pl.col("count") > _STEPS_APART)
    )
    untraced = len(set(models["model"]) - set(run.windows["model"])) if len(models) > 1 else 0
    shortfalls = run.records(records.Shortfall)
    if not shortfalls or (traces >= wanted and not untraced):
        return None
    share = shortfalls[0].budget
    budget = "the default budget" if share is None else f"a budget of {share * 100:g}%"
    spent = sum(one.duration_ns for one in run.records(records.Overhead) if one.what != "flush")
    text = f"Only {counted(traces, 'trace')} could be taken within {budget}"
    text = text if traces else f"No trace could be taken within {budget}"
    text += f", and none of {counted(untraced, 'model')}" if untraced and traces else ""
    text += f": preparing and writing them took {duration(spent / 1e9)}." if traces else "."
    return f"{text} Raise it with `--budget`."


def _about_flops(run: Run) -> Hint | None:
    rows = [row for row in layers.table(run).rows if row.kind == "layer"]
    unknown = [row.name for row in rows if row.flops is None]
    if not run.recorded or not unknown or not (len(unknown) < len(rows) or len(run.flops)):
        return None
    others = f" and {counted(len(unknown) - 1, 'other layer')}" if len(unknown) > 1 else ""
    text = (
        f"The FLOPs of `{unknown[0]}`{others} are not known: the ops are in a loop or a branch, "
        "or their shapes are known only at run time."
    )
    return Hint("layers", text)


def _not_recorded(run: Run) -> list[Hint]:
    """Returns a hint for each thing that the recorder reports it could not record."""
    said = dict.fromkeys((n.topic, n.text) for n in run.records(records.Notice))
    return [Hint(topic, f"The recorder reports: {text}.") for topic, text in said if topic]


def _about_steps(run: Run) -> Hint | None:
    if run.recorded and run.kind is None and not run.is_live:
        return Hint(
            "steps",
            "The recorder saw no step, so it cannot say where the time went. If the script does "
            "train, mark its steps:",
            "with tb_steptime.step():\n    train_one_batch()",
        )
    if run.recorded or not run.steps["traced"].all():
        return None
    text = "These logs hold no times for untraced steps. The recorder times every step."
    if run.framework == "tensorflow" and run.windows["basis"].to_list() == ["capture"]:
        text = (
            "There is only one trace. A RunMetadata that is reused keeps only the last call, and "
            "so does GPflow without `profiling.each_time`. Write one file for each call, or record "
            "the run."
        )
    return Hint("steps", text, record_command(run))


def _about_layers(run: Run) -> Hint | None:
    if len(run.windows):
        if layers.table(run).attributed:
            return None
        text = "These ops carry no layer's name, so see them by op type."
        if run.framework == "jax":
            return Hint("layers", f"{text} Under `jit`, `jax.named_scope` names them.")
        return Hint("layers", text + ("" if run.recorded else " The recorder adds the layers."))
    if run.untimed:
        text = (
            "The logs hold traces without timings, as add_graph and tf.summary.trace_export write. "
            "Pass `RunOptions(trace_level=FULL_TRACE)` to session.run, run the profiler, or record "
            "the run."
        )
        return Hint("layers", text, record_command(run))
    if run.recorded and run.kind is None:
        return None
    if run.recorded:
        text = "No step has been traced so far. To trace at a fixed interval:"
        return Hint("layers", text, record_command(run, "--trace-every", "100"))
    text = "The logs hold no traces, which time by layer needs. The recorder takes some."
    return Hint("layers", text, record_command(run))


def _about_memory(run: Run) -> Hint | None:
    if not len(run.windows):
        return None
    if run.framework == "jax":
        return Hint("memory", "XLA allocates memory per function, so there is none by layer.")
    if run.windows["peak"].count():
        return None
    how = "The recorder adds them."
    if run.framework == "tensorflow":
        how = (
            "A RunMetadata has them, but not the timeline made from it. TensorFlow 2 on a CPU "
            "needs `--memory`, and gives none for each layer under XLA."
        )
    text = f"These traces hold no allocations, so the peak of memory is not known. {how}"
    return Hint("memory", text, record_command(run, *["--memory"] * (run.framework != "torch")))


def _about_saves(run: Run) -> Hint | None:
    if not run.saves and not run.recorded:
        text = "Neither the logs nor the files beside them show a save. The recorder times each."
        return Hint("saves", text, record_command(run))
    if any(save.basis != "measured" for save in run.saves):
        text = (
            "Plain logs give at best an upper bound on a save's duration. The recorder measures it."
        )
        return Hint("saves", text, record_command(run))
    return None


def _about_pipeline(run: Run) -> Hint | None:
    has_stages = bool(pipeline(run).stages)
    is_other = run.framework != "tensorflow" and (run.recorded or len(run.windows))
    if not run.recorded and (has_stages or is_other):
        return Hint("pipeline", _NAMES, record_command(run))
    if has_stages:
        return None
    if is_other:
        text = "No data loader was used. The lines that make the batches are under Your code."
    elif len(run.windows):
        text = "No tf.data stage ran in the traced steps."
    else:
        text = "Stages are measured in traced steps, and no step was traced."
    return Hint("pipeline", text)
