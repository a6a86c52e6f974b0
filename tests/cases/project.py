"""A folder with a copy of one case's script, in which it is run and patched."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

import tb_steptime
from tb_steptime.formats.io.reading import Limits
from tb_steptime.model import records
from tb_steptime.runs import read_runs
from tests.builders import command
from tests.cases.table import CASES, TESTS
from tests.cases.uncured import uncured
from tests.recorder.harness import RECORD, checked
from tests.support import interpreter


class Trial(NamedTuple):
    logdir: Path
    run: object

    @classmethod
    def at(cls, folder):
        (run,) = tb_steptime.load(folder / "logs")
        return cls(folder / "logs", run)

    @property
    def faults(self):
        return [finding for finding in self.run.findings if finding.severity == "fault"]

    @property
    def trained(self):
        return self.run.steps.filter(kind="train")["count"].sum()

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
    return text.replace("=not FIXED", "=True").replace('="--fixed" in sys.argv', "=False")


class Project:
    def __init__(self, home, name, is_cured=False):
        self.home, self.case = home, CASES[name]
        self.script = home / self.case.script.name
        self._arguments = [*self.case.arguments, *(self.case.cure if is_cured else ())]
        home.mkdir(parents=True, exist_ok=True)
        text = self.case.script.read_text()
        self.script.write_text(without_its_cure(text) if self.case.patch and not is_cured else text)
        shutil.copy(TESTS / "frameworks/scripts/common.py", home)

    def record(self):
        """Leaves the log in the folder, for `Trial.at`."""
        command = [*RECORD, "--quiet", "--logdir", "logs", "--", *self.command]
        done = subprocess.run(command, cwd=self.home, capture_output=True, text=True)
        checked(self.home / "logs", done, self.case.status, warnings=0)

    @property
    def command(self):
        words = [str(interpreter(self.case.stack)), self.script.name, *self._arguments]
        is_keras = self.script.stem == "keras_faults"
        return ["env", f"KERAS_BACKEND={self.case.arguments[-1]}", *words] if is_keras else words

    def uncure(self):
        """Removes the rest of the cure's switch, which a trial would otherwise try to flip."""
        self.script.write_text(uncured(self.script.read_text()))
        return self

    def run_of(self, logdir):
        """Reads a stored log as one of this script, whose lines it has."""
        (run,), _ = read_runs([str(logdir)], None, Limits())
        digest = hashlib.sha256(self.script.read_bytes()).hexdigest()
        for source in run.records(records.Source):
            source.hashes.update(
                {self.script.name: digest} if self.script.name in source.hashes else {}
            )
        return run

    def patch(self, logdir):
        """Applies what `fix` prints for a log of this script. Returns both its streams."""
        with pytest.MonkeyPatch.context() as changes:
            changes.chdir(self.home)
            status, diff, said = command("fix", logdir)
        assert status == 0, said
        if diff:
            subprocess.run(["git", "apply"], input=diff, text=True, cwd=self.home, check=True)
        return diff, said

    def line(self, where):
        file, _, number = where.rpartition(":")
        return (self.home / file).read_text().splitlines()[int(number) - 1]
