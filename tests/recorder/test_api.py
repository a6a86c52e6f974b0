"""`record`, `step` and `span`, and what the sampler sees between steps."""

import os

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tb_steptime import StepTimeCallback, record, step
from tests.recorder.harness import line_of, recorded, unwrapped


@pytest.mark.parametrize("stack", [None, "tf1"])
def test_each_block_is_a_recording_of_its_own(tmp_path, stack):
    logs = unwrapped(tmp_path / "logs", stack, "plain.py", "blocks", tmp_path / "logs").logs
    assert len(logs) == 2
    for log in logs:
        steps = [(step.kind, step.number) for step in log.steps()]
        assert steps == [("train", 100), ("eval", 0), ("train", 101)]
        assert [span["name"] for span in log.all("span")] == ["augment"]
        assert log.records[-1]["type"] == "end"
    assert not (tmp_path / "logs-inner").exists()


def test_code_joins_the_recording_of_the_command(tmp_path):
    run = recorded(tmp_path / "outer", None, "plain.py", "blocks", tmp_path / "inner")
    assert len(run.log.steps()) == 12
    assert not (tmp_path / "inner").exists()


def test_a_block_leaves_the_environment_as_it_found_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TB_STEPTIME_PARENTS_TASK", "worker:7")
    before = dict(os.environ)
    with record(tmp_path, memory=True), step():
        assert os.environ["TB_STEPTIME_PARENT"] == str(os.getpid())
    assert dict(os.environ) == before


def test_bad_arguments_raise_before_training_starts(tmp_path):
    with pytest.raises(ValueError, match="budget"), record(tmp_path, budget="all"):
        pass
    with pytest.raises(ValueError, match="1 or more"):
        StepTimeCallback(tmp_path, trace_every=0)
    with pytest.raises(ValueError, match="kind"), step(kind="training"):
        pass


@pytest.fixture(scope="module")
def gaps(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("gaps")
    return unwrapped(logdir, None, "plain.py", "gaps", logdir).log


@pytest.mark.parametrize(
    ("function", "during"),
    [
        ("prepare", "gap"),
        ("short_chore", "gap"),
        ("long_chore", "gap"),
        ("inside_step", "train"),
    ],
)
def test_time_goes_to_the_function_that_took_it(gaps, function, during):
    assert max(("gap", "train"), key=lambda each: gaps.seconds_in(function, each)) == during
    assert gaps.seconds_in(function, during) > 0


def test_a_frame_has_its_file_and_line(gaps):
    function, file, line, is_user_code = gaps.all("stacks", during="gap")[0]["stacks"][0][0][-1]
    assert (function, is_user_code) == ("long_chore", True)
    assert f"{file}:{line}" == line_of("plain.py", "time.sleep(1.5)")


def test_the_time_on_a_core_and_waiting_for_one(gaps):
    last = gaps.all("sample")[-1]
    assert last["core_ns"] > 0 and last["core_wait_ns"] >= 0


def test_tensorboard_shows_the_scalars(gaps):
    events = EventAccumulator(str(gaps.folder)).Reload()
    assert set(events.Tags()["scalars"]) == {"steptime/train_step_ms", "steptime/memory_mib"}
    assert events.Scalars("steptime/train_step_ms")[0].value >= 20
    assert events.SummaryMetadata("steptime/records").plugin_data.content == b"1"


@pytest.mark.long
def test_memory_stays_flat_over_a_million_steps(tmp_path):
    run = recorded(tmp_path, None, "plain.py", "million")
    assert sum(len(steps["start"]) for steps in run.log.all("steps")) == 1_000_000
    sizes = run.printed
    assert min(sizes[-5:]) - max(sizes[:5]) < 4 * 2**20  # eight bytes a step would be more
