"""Checks that stored runs and live ones share."""

import math
import re

import pytest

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


def check_trains_the_same(name, diff, before, after):
    case = CASES[name]
    assert after.trained == before.trained > 0
    if case.finding == "save-overhead" and case.stack == "torch":
        was, now = (one.run.saves.filter(kind="save")["step"][-1] for one in (before, after))
        assert now == was and "a crash would now lose" in diff.replace("\n#", "")
    assert case.patch == "same" or "Can change results" in diff
    was, now = (trial.printed[-1]["weights"] for trial in (before, after))
    assert len(now) == len(was) > 0
    if isinstance(was, str):  # a digest
        assert now == was or case.patch == "other"
    elif case.patch == "same":
        assert now == pytest.approx(was, rel=1e-6)
    elif case.patch == "close":
        assert now == pytest.approx(was, rel=1e-2, abs=1e-2)
    else:
        assert not any(map(math.isnan, now))
    if check := globals().get(f"check_{case.script.stem}"):
        check(before, after)


def check_image_folder(before, after):
    assert after.printed[0]["reshuffles"]


def check_dense_embedding(before, after):
    losses = after.printed[-1]["losses"]
    assert losses[-1] < losses[0] / 2


def check_validation_setup(before, after):
    kinds = after.run.steps["kind"]
    assert kinds[-1] == "eval" and 2 <= (kinds == "eval").sum() < 30


def check_no_clear_session(before, after):
    """A graph for each model is no growth, however the models' times drift."""
    assert "graph-growth" not in [finding.id for finding in after.run.findings]


def check_accuracy_in_loop(before, after):
    assert after.printed[-1]["losses"] == before.printed[-1]["losses"]


def check_fit_in_loop(before, after):
    assert after.printed[-1]["losses"] == pytest.approx(before.printed[-1]["losses"], rel=1e-3)


def check_saves_each_step(before, after):
    """What is saved in the end is what was trained."""
    assert set(after.printed[-1]["losses"]) == {0}


def check_saves_each_batch(before, after):
    assert 1 <= len(after.run.saves) < len(before.run.saves) / 10
    assert after.run.saves["step"][-1] == before.run.saves["step"][-1]


def check_shuffle_then_map(before, after):
    was, now = (trial.printed[-1]["losses"] for trial in (before, after))
    assert now[::2] == pytest.approx(was[::2], rel=1e-4) and len(set(now[1::2])) == 8


check_first_save = check_saves_each_step
check_random_map = check_accuracy_in_loop  # the examples come in the same order
check_dense_embedding_tf1 = check_dense_embedding
