"""Real failures under `RLIMIT_DATA`: what held the memory, the cures, and their patches."""

import json
import shutil
import subprocess
import sys

import pytest

import tb_steptime
from tests.memory.running import printed, project, record, true_peak
from tests.recorder.harness import line_of, load
from tests.support import ROOT, interpreter

pytestmark = pytest.mark.long
COMMAND = [sys.executable, "-m", "tb_steptime"]
# The first is the one that is patched.
CURES = {
    "first_step.py": ["checkpoint", "batch"],
    "flat.py": ["batch"],
    "evaluation.py": ["no_grad", "batch"],
    "kept.py": ["detach"],
}


def numbers(lines):
    return [float(word) for line in lines for word in line.split()]


def cures(run):
    return [one.id for one in run.memory.cures]


@pytest.mark.parametrize("script", CURES)
def test_the_patched_script_fits_as_predicted_and_has_the_same_loss(tmp_path, script):
    home = project(tmp_path)
    recording = record(home, script, status=1)
    run, (original, needed) = load(recording), true_peak(home, script)
    peaks = {one.id: one.peak_bytes for one in run.memory.cures if one.fits}
    assert set(peaks) == set(CURES[script]) and list(peaks.values()) == sorted(peaks.values())
    assert "Tensors held" in run.verdict.text and "activations" in run.verdict.text
    if script != "kept.py":  # which needs ever more
        assert run.memory.needed_bytes == pytest.approx(needed, rel=0.1)
    diff = subprocess.check_output([*COMMAND, "fix", recording.logdir], cwd=home)
    subprocess.run(["git", "apply"], input=diff, cwd=home, check=True)
    assert numbers(printed(home, script)) == pytest.approx(numbers(original), rel=1e-5)
    assert peaks[CURES[script][0]] == pytest.approx(true_peak(home, script)[1], rel=0.1)


def test_what_is_kept_is_named_with_its_line(tmp_path):
    home = project(tmp_path)
    crash = load(record(home, "kept.py", status=1)).findings[0]
    assert "`model/blocks/0/down`" in crash.summary
    assert "The variable `history` holds" in crash.evidence
    assert f"{line_of(home / 'kept.py', '.append(')} adds to it" in crash.evidence


def test_a_sum_that_is_differentiated_later_keeps_its_graph(tmp_path):
    home = project(tmp_path)
    run = load(record(home, "unrolled.py", status=1))
    assert cures(run) == ["batch"]
    assert run.memory.needed_bytes == pytest.approx(true_peak(home, "unrolled.py")[1], rel=0.1)


@pytest.mark.parametrize("trainer", ["lightning", "transformers"])
def test_a_trainers_step_is_rehearsed(tmp_path, trainer):
    home = project(tmp_path)
    run = load(record(home, "trainers.py", trainer, status=1))
    assert set(cures(run)) == {"checkpoint", "batch"}
    needed = true_peak(home, "trainers.py", trainer)[1]
    assert run.memory.needed_bytes == pytest.approx(needed, rel=0.1)


@pytest.mark.parametrize(
    ("how", "is_rehearsed"), [("handle", False), ("file", False), ("log", True)]
)
def test_a_rehearsal_leaves_no_trace(tmp_path, how, is_rehearsed):
    home, ours, theirs = project(tmp_path), tmp_path / "ours", tmp_path / "theirs"
    recording = record(home, "side_effects.py", ours, how, status=1)
    command = [interpreter("torch"), "side_effects.py", theirs, how]
    plain = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert (ours.read_text(), recording.process.stdout) == (theirs.read_text(), plain.stdout)
    assert recording.process.stderr.splitlines()[-1] == plain.stderr.splitlines()[-1]
    run = load(recording)
    assert bool(cures(run)) == is_rehearsed
    assert ("writes a file" in run.findings[0].evidence) != is_rehearsed


@pytest.mark.parametrize(("script", "result"), [("first_step.py", None), ("evaluation.py", "same")])
def test_verify_proves_a_cure(tmp_path, script, result):
    home = project(tmp_path)
    logs = record(home, script, status=1).logdir
    command = ["fix", logs, "--verify", "--format", "json", "--", interpreter("torch"), script]
    found = json.loads(subprocess.check_output([*COMMAND, *command], cwd=home))
    (edit,) = found["edits"]
    assert (edit["status"], edit["result"]) == ("verified", result)
    assert edit["reason"].startswith("it finishes") and f"+++ b/{script}" in found["diff"]


@pytest.mark.parametrize("hard", ["", "hard"])
def test_the_process_ends_though_no_memory_is_left_for_the_recorder(tmp_path, hard):
    home = project(tmp_path)
    command = [
        *COMMAND,
        "record",
        "--logdir",
        tmp_path / "logs",
        interpreter("torch"),
        "brim.py",
        hard,
    ]
    ended = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=120)
    assert ended.returncode != 0
    if not hard:
        (run,) = tb_steptime.load(tmp_path / "logs")
        assert "The variable `kept` holds" in run.findings[0].evidence


def test_ranks_that_fail_in_their_first_step_get_a_patch(tmp_path):
    home, logs = project(tmp_path), tmp_path / "logs"
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
    command = [interpreter("torch"), *launcher, "--nproc-per-node", "2", "ranks.py"]
    subprocess.run([*COMMAND, "record", "--logdir", logs, *command], cwd=home, capture_output=True)
    diff = subprocess.check_output([*COMMAND, "fix", logs], cwd=home)
    assert b"model.module.get_submodule" in diff
    subprocess.run(["git", "apply"], input=diff, cwd=home, check=True)
    subprocess.run(command, cwd=home, check=True)


def test_a_rehearsal_that_waits_is_ended(tmp_path):
    run = load(record(project(tmp_path), "side_effects.py", tmp_path / "log", "waits", status=1))
    assert "it took too long" in run.findings[0].evidence


def test_what_a_compiled_graph_saves_is_of_all_its_layers(tmp_path):
    home = project(tmp_path)
    shutil.copy(ROOT / "examples/out_of_memory.py", home)
    held = load(record(home, "out_of_memory.py", status=1)).memory
    assert held.layers[0].name == "model"
    assert held.layers[0].bytes > 0.9 * held.peak_bytes
