"""Unmodified training scripts: the log agrees with what each measures for itself."""

import pytest

from tests.recorder.harness import line_of
from tests.recorder.warm import recorded
from tests.support import WORKLOADS, every

pytestmark = pytest.mark.long


@pytest.fixture
def workload(tmp_path):
    def run(name, *args, **options):
        logs = tmp_path / "logs"
        result = recorded(logs, name[:3], WORKLOADS / name, *args, "--logdir", logs, **options)
        assert any(step.traced for step in result.log.steps("train"))
        assert not result.log.all("notice")
        return result.log, result.printed

    return run


def assert_within(records, seconds):
    """The script's stopwatch runs around ours."""
    assert len(records) == len(seconds)
    for duration_ns, outer in zip(records, seconds, strict=True):
        assert 0 < duration_ns / 1e9 <= outer + 1e-4


def assert_steps_agree(log, printed):
    assert_within([step.duration_ns for step in log.steps("train")], printed["step_s"])


def test_tf1_healthy_with_its_own_traces(workload):
    log, printed = workload("tf1/healthy.py", "--epochs", 1, "--trace-every", 10)
    assert_steps_agree(log, printed)
    assert every(step.traced for step in log.steps("train"))
    assert [save["step"] for save in log.saves()] == printed["saved_after_steps"]
    assert not log.all("growth")


def test_tf1_slow_save(workload):
    log, printed = workload("tf1/slow_save.py", "--branches", 2)
    assert_steps_agree(log, printed)
    first, second, _ = log.saves()
    assert_within([save["duration_ns"] for save in log.saves()], printed["save_s"])
    assert first["first_calls"] == first["call_count"] > printed["layers_with_weights"]
    assert (first["caller"], second["first_calls"]) == ("batch_get_value", 0)
    assert "keras/engine/saving.py" in {frame[1] for frame in first["caller_stack"]}


def test_tf1_graph_growth(workload):
    log, printed = workload("tf1/graph_growth.py", "--steps", 30)
    assert_steps_agree(log, printed)
    where = line_of(WORKLOADS / "tf1/graph_growth.py", "K.get_value(")
    growth = log.all("growth", where=where, function="ctc_decode")
    first, second = printed["graph_ops"][:2]
    assert sum(each["added"] for each in growth) == len(printed["step_s"]) * (second - first)


def test_tf1_input_bound(workload):
    log, printed = workload("tf1/input_bound.py", "--steps", 12)
    assert_steps_agree(log, printed)
    (stage,) = (stage for stage in log.stages() if stage["function"] == "denoise")
    assert "DepthwiseConv2dNative" in stage["op_types"]
    assert b"Iterator::" in log.traces()[0].tagged_run_metadata.run_metadata


def test_tf1_monitored_with_a_crash(workload):
    log, printed = workload("tf1/monitored.py", "--steps", 35, "--crash", status=1)
    assert_steps_agree(log, printed)
    assert [step.number for step in log.steps("train")] == list(range(1, 36))
    assert set(printed["traced_steps"]) <= {step.number for step in log.steps() if step.traced}
    assert [save["step"] for save in log.saves()] == [save["step"] for save in printed["saves"]]


def test_tf1_estimator(workload):
    log, printed = workload("tf1/estimator.py")
    assert_steps_agree(log, printed)
    seconds = [save["seconds"] for save in printed["saves"]]
    assert_within([save["duration_ns"] for save in log.saves()], seconds)
    assert {save["api"] for save in log.saves()} == {"CheckpointSaverHook"}
    assert {step.kind for step in log.steps()} == {"init", "train", "other"}


def test_tf1_gpflow(workload):
    log, printed = workload("tf1/gpflow_timelines.py")
    assert_steps_agree(log, printed)
    assert len(log.steps()) == printed["files_written"]


def test_tf2_healthy_cnn_with_memory_and_its_own_profile(workload, tmp_path):
    arguments = ["--epochs", 1, "--steps", 16, "--profile"]
    log, printed = workload("tf2/healthy_cnn.py", *arguments, options=["--memory"])
    assert len(log.steps("train")) == printed["steps"]
    assert b"MemoryAllocation" in log.profiles()[0]
    assert list(tmp_path.glob("logs/train/plugins/profile/*/*.xplane.pb"))


def test_tf2_transformer_under_xla(workload):
    log, _ = workload("tf2/transformer.py", "--epochs", 1, "--steps", 12, "--jit")
    assert b"Hlo Proto" in log.profiles()[0]
    (scope,) = log.layers()["encoder/block_1/mlp/expand"]["scopes"]
    assert scope.encode() in log.profiles()[0]


def test_tf2_input_bound(workload):
    often = ["--budget", "50%"]  # the first trace may be too short to hold a whole batch
    log, _ = workload("tf2/input_bound.py", "--epochs", 1, "--steps", 50, options=often)
    maps = [stage for stage in log.stages() if stage["type"] == "map"]
    assert [(stage["function"], stage["parallel"]) for stage in maps] == [
        ("decode", True),
        ("denoise", False),
        ("augment", False),
        ("normalize", False),
    ]
    assert any(every(one["name"].encode() in data for one in maps) for data in log.profiles())


def test_tf2_retracing(workload):
    log, printed = workload("tf2/retracing.py", "--steps", 16)
    compiles = log.all("compile", function="train_step")
    assert len(compiles) == printed["traces"]
    assert {change["argument"] for each in compiles for change in each["changed"]} == {"noise"}


def test_tf2_frequent_saves(workload):
    log, printed = workload("tf2/frequent_saves.py", "--steps", 10)
    assert [save["step"] for save in log.saves()] == list(range(4, 20, 5))
    assert log.saves()[-1]["bytes"] == printed["checkpoint_bytes"]
