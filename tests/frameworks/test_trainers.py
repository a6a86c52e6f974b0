"""Lightning, Transformers' `Trainer`, Keras on PyTorch and JAX, and DDP under `torchrun`."""

import json
import subprocess
from pathlib import Path

import pytest

import tb_steptime
from tests.frameworks.trials import SCRIPTS, attributed, by_name, plain, trial
from tests.recorder.harness import RECORD, line_of, logs_in
from tests.stopwatch import median_ratio
from tests.support import every, interpreter

pytestmark = [pytest.mark.long, pytest.mark.timed]
TRAINERS = {
    "with_lightning": ("Classifier", "model/encoder/1", "ModelCheckpoint"),
    "with_transformers": (
        "BertForSequenceClassification",
        "model/bert/encoder/layer/1/intermediate/dense",
        "Trainer checkpoint",
    ),
}


def trained(part):
    return trial("trainers.py", part, options=("--trace-every", "6"))


@pytest.mark.parametrize("part", TRAINERS)
def test_a_trainers_steps_are_its_updates(part):
    found, laps = trained(part), trained(part).printed[part]
    steps = found.run.steps.filter(kind="train")
    assert steps["number"].to_list() == list(range(30))
    assert set(steps["name"]) == {TRAINERS[part][0]}
    assert len(found.run.steps.filter(kind="eval")) == 3 * 4
    assert median_ratio(steps, laps["train"]) == pytest.approx(1, abs=0.1)
    assert found.run.fits["steps"].to_list() == [20, 10]
    assert laps["weights"] == plain("trainers.py")[part]["weights"]


@pytest.mark.parametrize("part", TRAINERS)
def test_a_trainers_layers(part):
    row = by_name(trained(part).run)[TRAINERS[part][1]]
    assert row["forward_us"] > 0 and row["backward_us"] > 0 and row["flops"] > 0
    assert attributed(trained(part).run) >= 0.9


@pytest.mark.parametrize("part", TRAINERS)
def test_a_trainers_checkpoint_is_one_save(part):
    found = trained(part)
    saves = found.run.saves.filter(kind="save")
    assert saves.select("api", "step").rows() == [(TRAINERS[part][2], n) for n in (9, 19, 29)]
    assert every(saves["bytes"] > 1e6)
    laps = sum(found.laps("save", part))
    assert saves["duration_s"].sum() == pytest.approx(laps, rel=0.1, abs=0.02)
    assert found.run.saves.filter(kind="load")["api"][0] == "Trainer resume"


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_keras(backend):
    found = trial("keras_fit.py", options=("--trace-every", "7"), backend=backend)
    run = found.run
    assert found.printed["weights"] == plain("keras_fit.py", backend)["weights"]
    assert [len(run.steps.filter(kind=kind)) for kind in ("train", "eval")] == [60, 24]
    saved = run.saves["duration_s"].sum()
    assert saved == pytest.approx(sum(found.laps("save")), rel=0.1, abs=0.02)

    wide = by_name(run)["net/body/wide"]
    assert (wide["type"], wide["parameters"]) == ("Dense", 513 * 1024)
    assert wide["flops"] == 2 * 256 * 512 * 1024
    assert wide["forward_us"] > 0 and wide["backward_us"] > 0
    assert (wide["bytes"] >= 256 * 1024 * 4) == (backend == "torch")
    assert attributed(run) >= 0.9

    (waits,) = (one for one in run.findings if one.id == "input-bound")
    assert waits.where == line_of(SCRIPTS / "keras_fit.py", "# slow")


def torchrun(*before, arguments=()):
    launcher = Path(interpreter("torch")).with_name("torchrun")
    options = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    command = [*before, launcher, *options, "torch_ddp.py", *arguments]
    done = subprocess.run(command, cwd=SCRIPTS, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "tb-steptime: " not in done.stderr, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def test_ddp_is_one_run_with_a_process_for_each_rank(tmp_path):
    printed = torchrun(*RECORD, "--logdir", tmp_path, "--")
    (run,) = tb_steptime.load(tmp_path)
    steps = run.steps.filter(kind="train")
    assert steps["process"].value_counts()["count"].to_list() == [80, 80]
    (log,) = (log for log in logs_in(tmp_path) if log.all("process", task="worker:0"))
    first_rank = steps.filter(steps["start_ns"].is_in([step.start for step in log.steps()]))
    assert median_ratio(first_rank, printed["train"]) == pytest.approx(1, abs=0.1)
    assert by_name(run)["net/0"]["backward_us"] > 0
    assert printed["weights"] == torchrun()["weights"]
    assert [one.id for one in run.findings if one.severity == "fault"] == []


def test_a_slow_rank_is_named(tmp_path):
    torchrun(*RECORD, "--logdir", tmp_path, "--", arguments=["slow"])
    first = tb_steptime.load(tmp_path)[0].findings[0]
    assert (first.id, first.subject, first.severity) == ("straggler", "worker:1", "fault")
    assert first.cost_s == pytest.approx(80 * 0.04, rel=0.25)
