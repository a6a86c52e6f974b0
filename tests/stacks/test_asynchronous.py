"""Calls that return before their work is done, for real: a CPU in asynchronous mode."""

from pathlib import Path
from statistics import median

import pytest

from tests.builders import faults, report
from tests.recorder.harness import load
from tests.recorder.warm import recorded
from tests.stopwatch import median_lap, median_ratio

pytestmark = [pytest.mark.long, pytest.mark.timed]

SCRIPT = Path(__file__).parent / "scripts/asynchronous.py"


def record(tmp_path, loop, stack="tf2", **options):
    run = recorded(tmp_path, stack, SCRIPT, *loop.split(), **options)
    return run, report(tmp_path)


def by_the_stopwatch(run):
    return median_lap(load(run).steps.filter(kind="train"), run.printed["laps_s"])


@pytest.mark.parametrize(
    ("stack", "loop"),
    [
        ("tf2", "read_each"),
        ("tf2", "read_shape"),
        ("tf2", "fit tf_keras 1"),
        ("tf2", "fit keras 0 other"),
        ("tf2.4", "read_each"),
        ("tf2.10", "read_each"),
    ],
)
def test_a_step_lasts_until_its_result_is_there(tmp_path, stack, loop):
    run, found = record(tmp_path, loop, stack)
    assert found["steps"]["median_s"] == pytest.approx(by_the_stopwatch(run), rel=0.1)
    assert (found["steps"]["basis"], faults(found)) == ("measured", [])


def test_an_iterators_wait_for_the_device_belongs_to_the_step_before_it(tmp_path):
    run, found = record(tmp_path, "dataset")
    steps = load(run).steps
    # A lap is a step and the next fetch, since the script cannot see where the wait ends.
    train, fetches = (
        steps.filter(kind="train")[:59],
        steps.filter(kind="input")["duration_ns"][1:60],
    )
    both = train.with_columns(train["duration_ns"] + fetches)
    assert median_ratio(both, run.printed["laps_s"][:59]) == pytest.approx(1, abs=0.1)
    assert fetches.median() / 1e9 < found["steps"]["median_s"] / 4
    assert (found["steps"]["basis"], faults(found)) == ("measured", [])


@pytest.mark.parametrize(("loop", "first_wait"), [("read_every_tenth", 10), ("read_in_the_end", 1)])
def test_steps_that_are_waited_for_together_share_that_time(tmp_path, loop, first_wait):
    run, found = record(tmp_path, loop, options=["--budget", "0"])
    # The stopwatch starts at the first wait.
    steps = load(run).steps.filter(kind="train")["duration_ns"][first_wait:] / 1e9
    assert steps.median() == pytest.approx(run.printed["step_s"], rel=0.1)
    assert (found["steps"]["basis"], faults(found)) == ("estimated", [])


def test_a_wait_that_cannot_be_seen_is_estimated_from_the_traced_steps(tmp_path):
    run, found = record(tmp_path, "read_unseen")
    traced = [trace["duration_us"] / 1e6 for trace in found["traces"]]
    assert min(*traced, run.printed["step_s"]) / 2 < found["steps"]["median_s"] < 1.1 * max(traced)
    assert found["steps"]["basis"] == "estimated"


def test_slow_python_is_still_found(tmp_path):
    run, found = record(tmp_path, "slow_python")
    assert found["steps"]["median_s"] == pytest.approx(by_the_stopwatch(run), rel=0.1)
    assert (faults(found), found["findings"][0]["subject"]) == (["python-gap"], "chore")


def test_only_traced_steps_are_made_to_wait(tmp_path):
    run, found = record(tmp_path, "read_in_the_end")
    # The script's calls return at once, and `duration_ns` is still the call's alone.
    assert run.printed["call_s"] < run.printed["step_s"] / 4
    assert median(step.duration_ns for step in run.log.steps()) / 1e9 <= run.printed["call_s"]
    waits = [wait for steps in run.log.all("steps") for wait in steps["wait_ns"]]
    traced = {step.number for step in run.log.steps() if step.traced}
    allowed = traced | {number - 1 for number in traced} | {0, len(waits) - 1}
    assert traced <= {number for number, wait in enumerate(waits) if wait} <= allowed
    assert min(trace["op_us"] for trace in found["traces"]) > run.printed["step_s"] * 1e6 / 4


def test_a_save_does_not_take_the_time_of_the_steps_before_it(tmp_path):
    run, found = record(tmp_path, f"save {tmp_path}/model", options=["--budget", "0"])
    save_s, step_s = found["saves"][0]["duration_s"], run.printed["step_s"]
    assert save_s < 10 * step_s
    # The script's figure is the mean over 60 steps and the save.
    steps = load(run).steps.filter(kind="train")["duration_ns"].tail(60) / 1e9
    second = run.log.steps("train")[1].start
    own_s = (
        sum(one["duration_ns"] for one in run.log.all("overhead") if one["start"] > second) / 1e9
    )
    assert (steps.sum() + save_s + own_s) / 60 == pytest.approx(step_s, rel=0.05)
    assert steps.median() > step_s / 2


def test_an_error_on_the_device_still_reaches_the_script(tmp_path):
    run = recorded(tmp_path, "tf2", SCRIPT, "fail", options=["--trace-every", "1"])
    assert run.printed["step_s"] == "raised"


def test_a_device_that_keeps_up_changes_no_step(tmp_path):
    run, found = record(tmp_path, "on_a_stand_in_gpu")
    assert any(wait for steps in run.log.all("steps") for wait in steps["wait_ns"])
    assert found["steps"]["median_s"] == pytest.approx(by_the_stopwatch(run), rel=0.1)
    assert (found["steps"]["basis"], found["notices"]) == ("measured", [])
