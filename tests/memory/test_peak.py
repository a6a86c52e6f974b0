"""The bytes held at a step's peak, against the allocators' own counts."""

import pytest

from tests.frameworks.trials import by_name, trial
from tests.memory.running import SCRIPTS, project, record, true_peak
from tests.recorder.harness import load, recorded

pytestmark = pytest.mark.long
WEIGHTS = 4 * (9 * 1000 + 1001 * 1000 + 1001 * 4)


def steady(tmp_path, how):
    home = project(tmp_path)
    recording = record(home, "steady.py", how, options=("--trace-every", "4"))
    assert "unknown size" not in recording.process.stderr
    run = load(recording)
    assert run.memory.peak_bytes == pytest.approx(true_peak(home, "steady.py", how)[1], rel=0.02)
    assert sum(run.memory.kinds.values()) == run.memory.peak_bytes
    assert sum(one.bytes for one in run.memory.layers) == run.memory.peak_bytes
    return run


@pytest.mark.parametrize("how", ["convolutions", "checkpointed", "compiled"])
def test_the_total_is_the_allocators(tmp_path, how):
    assert steady(tmp_path, how).memory.phase == "backward"


def test_activations_belong_to_the_layers_that_made_them(tmp_path):
    run, wide = steady(tmp_path, "activations"), 8 * 40 * 2048 * 4
    assert (run.memory.phase, run.memory.layer.split("/")[:3]) == (
        "backward",
        ["model", "blocks", "2"],
    )
    # Each block keeps two, and the last has let one go by then.
    assert run.memory.kinds["activations"] == pytest.approx(5 * wide, rel=0.02)
    rows = by_name(run)
    assert rows["model/blocks/0"]["peak_bytes"] == pytest.approx(2 * wide, rel=0.01)
    assert rows["model/blocks/0/up"]["peak_bytes"] == pytest.approx(3 * 9 * 2048 * 4, abs=16)
    assert rows["model/blocks/0/up"]["bytes"] > wide  # allocated, and freed before the peak


def test_a_peak_in_the_update_has_weights_gradients_and_state(tmp_path):
    memory = steady(tmp_path, "weights").memory
    assert (memory.phase, memory.layer) == ("optimizer", "model/1")
    assert (memory.kinds["parameters"], memory.kinds["gradients"]) == (WEIGHTS, WEIGHTS)
    assert memory.kinds["optimizer"] == pytest.approx(2 * WEIGHTS, abs=100)
    assert memory.kinds["temporary"] == pytest.approx(2 * 4e6, rel=0.02)


def test_gradients_that_are_cleared_within_the_step_count_once(tmp_path):
    assert steady(tmp_path, "late_clearing").memory.kinds["gradients"] <= WEIGHTS


def test_jax_has_xlas_plan_and_says_what_it_lacks():
    found = trial("jax_memory.py", options=("--trace-every", "4"))
    memory = found.run.memory
    assert (memory.basis, memory.peak_bytes) == ("planned", found.printed["bytes"])
    assert memory.kinds["temporary"] == found.printed["temporary"] > 0
    assert not memory.layers and "neither layers" in memory.note


@pytest.mark.parametrize(
    ("stack", "optimizer", "slots"),
    [("tf2", "adam", 2), ("tf2", "rmsprop", 1), ("torch", "adam", 2)],
)
def test_keras_has_its_weights_and_their_state_by_layer(tmp_path, stack, optimizer, slots):
    options, backend = ("--memory", "--trace-every", "4"), {"tf2": "tensorflow", "torch": "torch"}
    script, env = SCRIPTS / "keras_fit.py", {"KERAS_BACKEND": backend[stack]}
    recording = recorded(tmp_path, stack, script, optimizer, options=options, env=env)
    memory = load(recording).memory
    assert memory.kinds["parameters"] == WEIGHTS
    widest = next(one.kinds for one in memory.layers if one.name.endswith("wide"))
    assert widest["optimizer"] == pytest.approx(slots * widest["parameters"], rel=0.01)
    assert max(memory.curve.kinds["gradients"]) > 0.9 * WEIGHTS
    if stack == "torch":  # TensorFlow's order of ops varies: it may peak once they are released
        assert memory.kinds["gradients"] > 0.9 * WEIGHTS
    assert memory.kinds["other"] < WEIGHTS / 2  # no copy of them, but the allocator's rounding


def test_a_killed_run_has_its_last_memory_and_its_workers(tmp_path):
    run = load(record(project(tmp_path), "killed.py", status=-9))
    assert run.memory.workers_bytes > 200e6
    evidence = run.findings[0].evidence
    assert "more than" in evidence and "its workers" in evidence and "killed.py:" in evidence
