"""Checks on stored runs."""

import re

from tests.builders import command
from tests.cases.table import CASES
from tests.recorder.harness import logs_in

CODE = {
    "tensorflow": r"\btf\.|TensorFlow|session\.run|\bTF_",
    "torch": r"\btorch\.|PyTorch|DataLoader|Lightning",
    "jax": r"\bjax\.|\bJAX\b|\bnnx\.|[oO]ptax",
}


def check_speaks_only_of_its_framework(trial):
    (log,) = logs_in(trial.logdir)
    framework = log.all("frameworks")[-1]["backend"]
    foreign = "|".join(code for name, code in CODE.items() if name != framework)
    for name, *options in (("report",), ("report", "--format", "json"), ("fix",)):
        status, *printed = command(name, trial.logdir, *options)
        assert status == 0 and re.findall(f".{{0,60}}(?:{foreign})", "".join(printed)) == []


def check_does_the_same_work(name, diff, before, after):
    """What the logs show. Trials compare the batches and the weights, in `test_edits.py`."""
    case = CASES[name]
    assert after.trained == before.trained > 0
    if case.finding == "save-overhead" and case.stack == "torch":
        was, now = (one.run.saves.filter(kind="save")["step"][-1] for one in (before, after))
        assert now == was and "a crash would now lose" in diff.replace("\n#", "")
    assert case.patch == "same" or "Can change results" in diff
    if check := globals().get(f"check_{case.script.stem}"):
        check(before, after)


def check_validation_setup(before, after):
    kinds = after.run.steps["kind"]
    assert kinds[-1] == "eval" and 2 <= (kinds == "eval").sum() < 30


def check_no_clear_session(before, after):
    """A graph for each model is no growth, however the models' times drift."""
    assert "graph-growth" not in [finding.id for finding in after.run.findings]


def check_saves_each_batch(before, after):
    assert 1 <= len(after.run.saves) < len(before.run.saves) / 10
    assert after.run.saves["step"][-1] == before.run.saves["step"][-1]


check_saves_each_step = check_saves_each_batch
