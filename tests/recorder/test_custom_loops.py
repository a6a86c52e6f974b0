"""TensorFlow 2 without `fit`."""

import pytest

from tests.recorder.harness import line_of
from tests.recorder.warm import recorded, unwrapped
from tests.support import every

pytestmark = pytest.mark.long


def line(text):
    return line_of("custom_loops.py", text)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("loops")
    return recorded(logdir, "tf2", "custom_loops.py", logdir, options=["--trace-every", "4"]).log


def test_function_calls_and_batches_are_steps(log):
    steps = [(step.kind, step.name) for step in log.part("loop").steps()]
    assert steps == [("input", "next"), ("train", "run")] * 12 + [("eval", "run")]


def test_a_retrace_names_the_argument_that_changed(log):
    first, *later = log.part("retraces").all("compile")
    assert (first["function"], first["count"], first["changed"]) == ("scaled", 1, [])
    assert [each["changed"] for each in later] == [
        [{"argument": "by", "was": "1", "now": "2", "how": "value"}],
        [
            {
                "argument": "batch['']",
                "was": "float32 (8, 4)",
                "now": "float32 (2, 4)",
                "how": "shape",
            }
        ],
        [
            {
                "argument": "batch['']",
                "was": "float32 (2, 4)",
                "now": "int32 (2, 4)",
                "how": "dtype",
            }
        ],
    ]
    assert later[0]["where"] == line('scaled({"x": ones}, 2)')
    assert not any(each["fresh"] for each in later)


def test_a_function_made_in_a_loop_is_fresh(log):
    compiles = log.part("fresh").all("compile")
    assert [(each["count"], each["fresh"]) for each in compiles] == [
        (1, False),
        (2, True),
        (3, True),
    ]
    assert compiles[0]["defined"] == line("def brighten")


def test_only_the_line_that_lengthens_a_pipeline_is_growth(log):
    growth = log.all("growth")
    assert every(each["where"] == line("growing.map") for each in growth)
    assert sum(each["types"]["map"] for each in growth) == 5
    assert (growth[-1]["what"], growth[-1]["total"]) == ("datasets", 7)


def test_a_pipeline_that_is_built_again_is_listed_once(log):
    assert [stage["type"] for stage in log.stages()].count("prefetch") == 1


def test_a_generator_is_named(log):
    (stage,) = (stage for stage in log.stages() if stage["type"] == "from_generator")
    assert stage["function"] == "slow_rows"
    assert log.seconds_in("slow_rows", "input") > 0


def test_an_eager_loop_has_steps(log):
    assert [step.kind for step in log.part("eager").steps()] == ["train"] * 8 + ["predict"]
    assert b"net/only" in log.part("eager").profiles()[0]
    assert len(log.part("by hand").steps("train")) == 3


def test_checkpoints(log):
    saves = log.part("checkpoints").saves()
    assert [(save["api"], save["path"]) for save in saves] == [
        ("CheckpointManager.save", "managed/ckpt-1"),
        ("Checkpoint.save", "plain/model-2"),
        ("Checkpoint.restore", "plain/model-2"),
        ("saved_model.save", "saved"),
    ]
    assert every(save["bytes"] > 0 for save in saves)


def test_nothing_is_captured_while_the_users_profiler_runs(log):
    theirs = log.part("own profiler")
    assert [step.traced for step in theirs.steps()] == [1] * 8
    assert not theirs.all("capture")


def test_a_capture_gives_way_to_the_users_profiler(tmp_path):
    log = recorded(tmp_path, "tf2", "interrupted_capture.py", tmp_path / "theirs").log
    assert [step.number for step in log.steps() if step.traced] == [5, 6, 7, 8, 9]
    (capture,) = log.all("capture")
    assert capture["start"] + capture["duration_ns"] < log.steps()[6].start
    assert list(tmp_path.glob("theirs/plugins/profile/*/*.xplane.pb"))
    assert not list(log.folder.glob(".*"))


def test_a_capture_that_outlives_the_variables_keeps_its_ops(tmp_path):
    log = recorded(tmp_path, "tf2", "freed_variables.py").log
    assert not log.all("notice") and len(log.all("capture")) == 1
    assert any(model["loose"] for model in log.all("model"))


@pytest.fixture(scope="module")
def corners(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("corners")
    return recorded(logdir, "tf2", "odd_corners.py", logdir)


def test_a_mirrored_loop_is_recorded_and_autograph_leaves_the_hooks_alone(corners):
    assert len(corners.log.steps("train")) == 8
    assert corners.log.layers()["net/only"]["scopes"]
    assert "AutoGraph could not" not in corners.process.stderr


def test_an_asynchronous_checkpoint_has_a_part_in_the_background(corners):
    assert [save["background"] for save in corners.log.saves()] == [False, True]


def test_naming_its_stages_keeps_a_pipelines_fingerprint(corners, tmp_path):
    assert corners.printed == unwrapped(tmp_path, "tf2", "odd_corners.py", tmp_path).printed
