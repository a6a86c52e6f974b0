"""What a run's logs lack, and how to get it."""

from __future__ import annotations

from msgspec import Struct

from ..model import records
from ..store.run import Run
from . import layers
from .pipeline import pipeline

RECORD = "tb-steptime record --logdir logs -- python train.py"


class Hint(Struct, frozen=True):
    topic: str
    text: str
    code: str | None = None


def hints(run: Run) -> list[Hint]:
    found = [_about_steps(run), _about_layers(run), _about_memory(run), _about_saves(run)]
    return [*_not_recorded(run), *(hint for hint in (*found, _about_pipeline(run)) if hint)]


def _not_recorded(run: Run) -> list[Hint]:
    """What the recorder says that it could not do."""
    said = dict.fromkeys((n.topic, n.text) for n in run.records(records.Notice))
    return [Hint(topic, f"The recorder reports: {text}.") for topic, text in said if topic]


def _about_steps(run: Run) -> Hint | None:
    if run.recorded and run.kind is None and not any(p.live for p in run.processes):
        return Hint(
            "steps",
            "The recorder saw no step, so it cannot say where the time went. If the script does "
            "train, mark its steps:",
            "with tb_steptime.step():\n    train_one_batch()",
        )
    if run.recorded:
        return None
    if len(run.windows) == 1 and run.steps["traced"].all() and run.windows["basis"][0] == "capture":
        return Hint(
            "steps",
            "There is only one trace. A RunMetadata that is reused keeps only the last call, and "
            "so does GPflow without `profiling.each_time`. Write one file for each call, or record "
            "the run.",
            RECORD,
        )
    if run.steps["traced"].all():
        return Hint(
            "steps",
            "These logs hold no times for untraced steps. The recorder times every step.",
            RECORD,
        )
    return None


def _about_layers(run: Run) -> Hint | None:
    if len(run.windows):
        if layers.table(run).attributed:
            return None
        text = (
            "These ops carry no name scope, so see them by op type. For eager TensorFlow the "
            "recorder adds the layers; for PyTorch, profile with with_stack=True and "
            "with_modules=True."
        )
        return Hint("layers", text)
    if run.untimed:
        text = (
            "The logs hold traces without timings, as add_graph and tf.summary.trace_export write. "
            "Pass `RunOptions(trace_level=FULL_TRACE)` to session.run, run the profiler, or record "
            "the run."
        )
        return Hint("layers", text, RECORD)
    if run.recorded and run.kind is None:
        return None
    if run.recorded:
        text = "No step has been traced so far. To trace at a fixed interval:"
        return Hint("layers", text, RECORD.replace(" -- ", " --trace-every 100 -- "))
    return Hint(
        "layers",
        "The logs hold no traces, which time by layer needs. The recorder takes some.",
        RECORD,
    )


def _about_memory(run: Run) -> Hint | None:
    if not len(run.windows) or layers.table(run).has_memory:
        return None
    text = (
        "These traces hold no memory figures. TensorFlow 1 timelines need `show_memory=True`; "
        "TensorFlow 2 on a CPU needs `--memory`, and gives none for each layer under XLA."
    )
    return Hint("memory", text, RECORD.replace(" -- ", " --memory -- "))


def _about_saves(run: Run) -> Hint | None:
    if not run.saves and not run.recorded:
        return Hint(
            "saves",
            "Neither the logs nor the files beside them show a save. The recorder times each.",
            RECORD,
        )
    if any(save.basis != "measured" for save in run.saves):
        text = (
            "Plain logs give at best an upper bound on a save's duration. The recorder measures it."
        )
        return Hint("saves", text, RECORD)
    return None


def _about_pipeline(run: Run) -> Hint | None:
    stages = pipeline(run).stages
    if not stages:
        return Hint(
            "pipeline",
            "No tf.data stage ran in the traced steps."
            if len(run.windows)
            else "Stages show in traced steps, and there are none.",
        )
    if not run.recorded:
        return Hint(
            "pipeline",
            "Traces don't name your functions. The recorder adds each one's name and line.",
            RECORD,
        )
    return None
