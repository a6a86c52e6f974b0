"""Runs the scripts beside this file with and without the recorder, each once for all tests."""

import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tests.recorder.harness import Run, load
from tests.recorder.warm import recorded, unwrapped
from tests.stopwatch import net_laps

SCRIPTS = Path(__file__).parent / "scripts"
ATTRIBUTED = ("(loss)", "(optimizer)", "(metrics)")

_home = tempfile.TemporaryDirectory(prefix="recordings-")


class Trial(NamedTuple):
    recording: Run
    run: object
    """What `tb_steptime.load` makes of it."""

    @property
    def printed(self):
        return self.recording.printed

    def laps(self, name, part=None):
        """The stopwatch's times, without the recorder's own work."""
        printed = self.printed[part] if part else self.printed
        return net_laps(self.recording.log, printed[f"{name} began"], printed[name])

    def steps(self, part, kind):
        """As the reader times them, which under asynchronous dispatch the log alone doesn't."""
        window = self.recording.log.part(part).window
        inside = pl.col("start_ns").is_between(window.start, window.stop)
        return self.run.steps.filter(inside, kind=kind)

    def during(self, part):
        """The run, narrowed to the training steps of a part."""
        numbers = self.steps(part, "train")["number"]
        return load(self.recording, steps=(numbers.min(), numbers.max()))


def new_logdir():
    return Path(tempfile.mkdtemp(dir=_home.name))


@functools.cache
def trial(script, *arguments, options=(), backend="torch", status=0, run=recorded):
    recording = run(
        new_logdir(),
        "torch",
        SCRIPTS / script,
        *arguments,
        options=options,
        env={"KERAS_BACKEND": backend},
        status=status,
    )
    return Trial(recording, load(recording))


@functools.cache
def plain(script, backend="torch"):
    """What the script prints without the recorder."""
    return unwrapped(
        new_logdir(), "torch", SCRIPTS / script, env={"KERAS_BACKEND": backend}
    ).printed


def by_name(run):
    return {row["name"]: row for row in run.layers.iter_rows(named=True)}


def attributed(run):
    """The share of op time, without input waits, that has a layer, the loss or the optimizer."""
    rows = run.layers.filter(pl.col("kind") != "input")
    owned = rows.filter((pl.col("kind") == "layer") | pl.col("name").is_in(ATTRIBUTED))
    return owned["op_us"].sum() / rows["op_us"].sum()
