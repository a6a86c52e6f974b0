"""PyTorch loops that are hard to count, or that a trace could harm."""

import pytest

from tests.builders import report
from tests.frameworks.trials import SCRIPTS, by_name, new_logdir, trial
from tests.recorder import harness
from tests.recorder.warm import recorded
from tests.stopwatch import is_mean_of

pytestmark = [pytest.mark.long, pytest.mark.timed]
SCRIPT, OPTIONS = "torch_hazards.py", ("--trace-every", "3")
COUNTED = ["by_group", "overflows", "reentrant", "updates_in_backward"]
CUTS = {
    "many_modules": "forward",
    "many_ops": "forward",
    "one_long_op": "forward",
    "kept_graph": "backward",
    "many_micro_batches": None,
    "left_open_for_modules": "forward",
    "left_open_for_ops": "optimizer",
}


@pytest.fixture
def found():
    parts = "deep", *COUNTED, "accumulates", "data_parallel", "own_profile"
    return trial(SCRIPT, *parts, options=OPTIONS)


def test_modules_nest_as_deep_as_python_lets_them(found):
    steps = found.steps("deep", "train")
    assert (len(steps), steps["traced"].sum(), found.printed["deep"]) == (8, 2, 1000)


@pytest.mark.parametrize("part", COUNTED)
def test_each_step_is_counted_once(found, part):
    assert found.steps(part, "train")["count"].to_list() == [1] * 20


def test_a_step_lasts_until_its_last_group_is_updated(found):
    assert found.steps("by_group", "train")["duration_ns"].tail(19).min() > 10e6


def test_one_micro_batch_is_traced_and_stands_for_all(found):
    traced = found.steps("accumulates", "train")["traced"].arg_true()
    planted = [found.printed["accumulates"][8 * at + 7] for at in traced]
    (slow,) = (
        row for row in by_name(found.during("accumulates")).values() if row["type"] == "Slow"
    )
    assert is_mean_of(slow["forward_us"] / 1e6 / 8, planted, rel=0.1)
    notes = found.recording.log.part("accumulates").all("traced_step")
    assert {(one["traced_micro_batches"], one["micro_batches"]) for one in notes} == {(1, 8)}


def test_work_on_other_threads_is_no_layers(found):
    layers = by_name(found.during("data_parallel"))
    assert layers["(on other threads)"]["backward_us"] > 0
    forward_or_backward = (row for row in layers.values() if row["forward_us"] + row["backward_us"])
    assert [row["name"] for row in forward_or_backward if row["kind"] == "layer"] == []


def test_only_the_scripts_own_profile_prints(found):
    ours, theirs = found.recording.process.stderr.split("before\n")
    assert "profiler_start" not in ours and "profiler_start" in theirs


def test_a_sharded_tensor_counts_with_its_shard():
    run = trial(SCRIPT, "sharded", options=("--budget", "0"), status=1, run=harness.recorded).run
    assert run.memory.kinds["parameters"] == run.memory.kinds["gradients"] == 250 * 1000 * 4
    assert "a sharded model" in run.findings[0].evidence


def test_threads_that_train_at_once_each_have_all_their_steps():
    run = recorded(new_logdir(), "torch", SCRIPTS / SCRIPT, "two_threads")
    assert [[step.count for step in log.steps("train")] for log in run.logs] == [[1] * 100] * 2


@pytest.mark.parametrize("part", CUTS)
def test_a_trace_adds_at_most_150_mb_and_says_what_it_holds(part):
    run = recorded(new_logdir(), "torch", SCRIPTS / SCRIPT, part, options=OPTIONS)
    assert run.printed[part]["mb"] < 150
    assert {one.get("cut") for one in run.log.all("traced_step")} == {CUTS[part]}
    assert "Only a part of the step was traced" in report(run.logdir)["layer_steps"]["note"]
