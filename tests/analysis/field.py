"""Slow scripts as other people write them, and trying our patch on each. Also for benchmarks."""

import json
import re
import shutil
import subprocess
from typing import NamedTuple

import polars as pl

from tests.analysis.faults import OWN
from tests.builders import command
from tests.recorder.harness import recorded
from tests.workloads.recordings import load


class Case(NamedTuple):
    finding: str
    line: str = "# cause"
    """Text on the line that the finding names. Python 3.7 names the last line of a call."""
    patch: str | None = "same"
    """What it does to the weights: leaves them the "same" or "close", or gives "other" ones."""
    cure: tuple | None = ("--fixed",)
    """The arguments with which the script applies its thread's own."""
    remains: bool = False
    """The patch makes the fault smaller, but a model this small still waits."""


CASES = {
    "field/predict_in_loop": Case("call-setup"),
    "field/no_tf_function": Case("eager-execution", patch="close"),
    "field/histogram_freq": Case("summaries"),
    "field/summaries_each_step": Case("summaries"),
    "field/validation_setup": Case("evaluation-overhead", "model.fit("),
    "field/shuffle_refill": Case("iterator-restarts", patch=None),
    "field/map_before_batch": Case("input-bound"),
    "field/no_clear_session": Case("graph-growth"),
    "field/float16_on_cpu": Case("slow-dtype", patch="other"),
    "field/run_eagerly": Case("eager-execution", "model.compile(", "close"),
    "field/functions_eagerly": Case("eager-execution", patch="close"),
    "field/xla_shapes": Case("shape-compiles", patch="close"),
    "field/validation_steps": Case("evaluation-overhead", "verbose=0"),
    "field/list_to_tensor": Case("list-conversion"),
    "field/hdf5_batches": Case("input-bound"),
    "field/dense_embedding": Case("dense-update", patch="other"),
    "field/dense_embedding_tf1": Case("dense-update", patch="other"),
    # Its `fit` and its `evaluate` cost about the same, so either line may be named.
    "field/fit_in_loop": Case("call-setup", "verbose=0", "close"),
    "field/summary_loop": Case("summaries"),
    "field/slow_map_waits": Case("input-bound", "time.sleep", remains=True),
    "field/sequence_waits": Case("input-bound"),
    "field/map_then_shuffle": Case("input-bound"),
    "field/accuracy_in_loop": Case("graph-growth"),
    "field/changing_lengths": Case("retracing", patch="close"),
    "field/cosine_schedule": Case("graph-growth", cure=None),
    "field/click_stream": Case("iterator-restarts", ".shuffle(", None, None),
    "field/leaf_generator": Case("evaluation-overhead", "verbose=2", None, None),
    "field/safe_saver": Case("save-overhead", "sess.run(", None, cure=None),
    "field/sensor_records": Case("input-bound", cure=None),
    "field/ragged_tagger": Case("shape-compiles", "@function(", "close", None),
    "field/iterator_each_step": Case("iterator-restarts", patch=None),
    "field/take_each_epoch": Case("iterator-restarts", patch=None, cure=None),
    "field/single_examples": Case("step-overhead", cure=None),
    "field/python_metric": Case("python-op", patch=None, cure=None),
    "field/scalars_each_batch": Case("summaries", cure=None),
    "field/saves_each_batch": Case("save-overhead", cure=None),
    "field/saves_each_step": Case("save-overhead", cure=None),
    "field/first_save": Case("slow-first-save", cure=None),
    "field/shuffle_then_map": Case("input-bound", patch="other", cure=None),
    "field/random_map": Case("input-bound", patch="other", cure=None, remains=True),
    "field/short_epochs": Case("epoch-overhead", patch=None),
    "everyday/checkpoint_fix": Case("save-overhead", "ModelCheckpoint(", None, cure=None),
    "everyday/image_folder": Case(
        "input-bound", "image_dataset_from_directory(", "other", ("fixed",)
    ),
    "everyday/pydataset_fix": Case("input-bound", "time.sleep", "other", None),
    "everyday/tf1_unscoped_eval": Case("evaluation-overhead", "cost.eval", cure=None),
    "everyday/predict_in_loop": Case("call-setup", "net.predict(row", cure=None),
    "everyday/eager_loop": Case("eager-execution", "def update", None, None),
    "threads/click_records": Case("input-bound"),
    "threads/gan_logging": Case("retracing"),
    "threads/multitask_assays": Case("save-overhead", "saver.save("),
    "threads/estimator_rounds": Case("call-setup", "estimator.train(", None),
    "threads/ordinal_ratings": Case("example-loop", patch=None),
}


def stack_of(name):
    return "tf1" if (OWN / f"{name}.py").read_text().startswith('"""TF 1') else "tf2"


class Trial(NamedTuple):
    run: object
    printed: list
    """The lines of JSON. The last tells what was trained."""

    @property
    def seconds(self):
        """From the end of the first step to the end of the last step or save."""
        steps = self.run.steps.filter(~pl.col("kind").is_in(["init", "input", "other"]))
        ends = steps.select((pl.col("start_ns") + pl.col("duration_ns")) / 1e9).to_series()
        saves = [
            save["start"] + save["duration_s"] for save in self.run.saves.iter_rows(named=True)
        ]
        return max([ends.max(), *saves]) - ends.min() - self.run.budget.get("recorder", 0)


def without_its_cure(text):
    """The script as its author first wrote it. A patch leaves alone what `--fixed` decides."""
    text = re.sub(r'(?<=[=(] |.[=(])[\w"]+ if (?:FIXED|args\.fixed) else ', "", text)
    text = re.sub(r"(?m)^if not FIXED:\n    (?=tf\.config)", "", text)
    return text.replace("=not FIXED", "=True")


class Project:
    """A folder with a copy of one script."""

    def __init__(self, home, name, has_cure=True):
        self.home, self.stack = home, stack_of(name)
        self.script = home / f"{name.partition('/')[2]}.py"
        shutil.copy(OWN / f"{name}.py", self.script)
        if not has_cure:
            self.script.write_text(without_its_cure(self.script.read_text()))

    def record(self, logs, *arguments):
        observe, logdir = OWN / "observe.py", self.home / logs
        done = recorded(logdir, self.stack, observe, self.script.name, *arguments, cwd=self.home)
        lines = done.process.stdout.splitlines()
        return Trial(load(done), [json.loads(line) for line in lines if line.startswith('{"')])

    def patch(self, logs):
        """Applies what `fix` prints, and returns it."""
        status, diff, err = command("fix", self.home / logs)
        assert status == 0, err
        if diff:
            subprocess.run(["git", "apply"], input=diff, text=True, cwd=self.home, check=True)
        return diff

    def line(self, where):
        file, _, number = where.rpartition(":")
        return (self.home / file).read_text().splitlines()[int(number) - 1]
