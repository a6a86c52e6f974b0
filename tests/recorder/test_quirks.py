"""Parts of TensorFlow and Keras that are easily misread or upset."""

import pytest

from tests.builders import report
from tests.recorder.harness import logs_in
from tests.recorder.warm import recorded, unwrapped
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("quirks")
    return recorded(logdir, "tf2", "quirks.py", logdir)


def test_a_manager_that_skips_has_not_saved(run):
    saves = run.log.part("interval").saves()
    assert [save["path"] for save in saves] == run.printed["written"]
    assert [save["api"] for save in saves] == ["CheckpointManager.save"] * 4


def test_waiting_for_a_background_save_is_time_spent_on_saves(run):
    (wait,) = run.log.part("sync").all("save_wait")
    assert wait["duration_ns"] / 1e9 == pytest.approx(run.printed["sync_s"], rel=0.1)
    blocking = [save["duration_ns"] for save in run.log.saves() if not save["background"]]
    waits = [one["duration_ns"] for one in run.log.all("save_wait")]
    parts = {part["id"]: part["seconds"] for part in report(run.logdir)["budget"]["parts"]}
    assert parts["saves"] == pytest.approx((sum(blocking) + sum(waits)) / 1e9)


@pytest.mark.parametrize("name", ["distributed", "distributed optional", "optional"])
def test_every_way_to_fetch_a_batch_is_input_wait(run, name):
    part = run.log.part(name)
    assert [step.kind for step in part.steps()] == ["input"] * 5
    assert sum(step.duration_ns for step in part.steps()) > 0.8 * len(part.window)


def test_hooked_functions_keep_their_arguments_and_their_warnings(run):
    assert run.printed["save_arguments"] == ["self", "file_prefix", "options"]
    assert every("tb_steptime" not in file for file in run.printed["warnings_from"])


def test_a_layer_in_every_step_does_not_fill_the_disk(run):
    sizes = [len(record["layers"]) for record in run.log.all("layers")]
    assert sizes[-1] > 1000
    assert sum(sizes) <= 3 * sizes[-1]


def test_each_threads_callback_records_its_own_fit(tmp_path):
    unwrapped(tmp_path, "tf2", "two_fits_at_once.py", tmp_path)
    for name, steps in (("a", 30), ("b", 50)):
        (log,) = logs_in(tmp_path / name)
        assert [step.number for step in log.steps("train")] == list(range(steps))
        assert len(log.all("epoch")) == 1
        assert any("several threads" in hint["text"] for hint in report(tmp_path / name)["hints"])


@pytest.mark.parametrize("how", ["new pass", "same pass"])
def test_a_step_that_fills_a_shuffle_buffer_leaves_no_profile(tmp_path, how):
    log = recorded(tmp_path, "tf2", "refill.py", how).log
    assert every(len(profile) < 1 << 20 for profile in log.profiles())
    assert not max(log.steps("input"), key=lambda step: step.duration_ns).traced
