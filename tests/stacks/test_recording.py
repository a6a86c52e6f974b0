"""On each TensorFlow, the report agrees with the script's own stopwatch."""

import functools
from statistics import mean, median

import pytest

import tb_steptime
from tests.builders import faults, op_us, report
from tests.recorder.harness import logs_in
from tests.recorder.warm import recorded
from tests.stacks.installing import SCRIPTS, STACKS
from tests.stopwatch import median_lap, net_laps
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]
loops = pytest.mark.parametrize("script", ["fit.py", "loop.py"])


@pytest.fixture(scope="module", params=STACKS)
def recording(request, tmp_path_factory):
    """Gives a script's report, its stopwatch's times and its log directory."""

    @functools.cache
    def read(script):
        home = tmp_path_factory.mktemp("stack")
        done = recorded(home / "logs", request.param, SCRIPTS / script, cwd=home)
        return report(done.logdir), done.printed, done.logdir

    read.stack = request.param
    return read


def budget(found):
    return {part["id"]: part["seconds"] for part in found["budget"]["parts"]}


@loops
def test_steps(recording, script):
    found, watch, logdir = recording(script)
    assert (found["steps"]["count"], found["steps"]["basis"]) == (60, "measured")
    steps = tb_steptime.load(logdir)[0].steps.filter(kind="train")
    assert found["steps"]["median_s"] == pytest.approx(median_lap(steps, watch["step_s"]), rel=0.1)
    assert sum(watch["step_s"]) < found["duration_s"] < 600


@loops
def test_saves(recording, script):
    found, watch, logdir = recording(script)
    assert [(save["step"], save["basis"]) for save in found["saves"]] == [
        (step, "measured") for step in (19, 39, 59)
    ]
    assert every(save["bytes"] > 4 * 1024**2 for save in found["saves"])
    laps = net_laps(*logs_in(logdir), watch["saves_began"], watch["save_s"])
    shares = [save["duration_s"] / lap for save, lap in zip(found["saves"], laps, strict=True)]
    assert max(shares) <= 1 and median(shares) > 0.7


@loops
def test_input_wait(recording, script):
    found, watch, _ = recording(script)
    if script == "fit.py":  # seen in the traced steps, and extrapolated from them
        traced = [one["step"] for one in found["traces"] if not one["warmup"]]
        waited = mean(watch["input_s"][step] for step in traced)
        assert found["pipeline"]["wait_us"] / 1e6 == pytest.approx(waited, rel=0.15)
    else:
        assert budget(found)["input"] == pytest.approx(sum(watch["input_s"][:60]), rel=0.1)
    assert faults(found) == ["input-bound"]
    assert found["findings"][0]["subject"].endswith("read")


@loops
def test_layers(recording, script):
    found, _, _ = recording(script)
    layers = {
        row["name"].rpartition("/")[2]: row for row in found["layers"] if row["kind"] == "layer"
    }
    assert layers["wide"]["forward_us"] > layers["narrow"]["forward_us"] > 0
    assert max(layers, key=lambda name: op_us(layers[name])) == "wide"
    assert layers["wide"]["backward_us"] > 0 and layers["wide"]["optimizer_us"] > 0
    assert layers["wide"]["flops"] > layers["narrow"]["flops"] > 0
    assert layers["wide"]["parameters"] > layers["narrow"]["parameters"] > 0
    assert found["attributed"] > 0.9
    assert len(found["notices"]) == (
        (recording.stack, script) == ("tf1", "loop.py")
    )  # on its eager ops


@loops
def test_each_trace_lies_in_its_step(recording, script):
    (found,) = tb_steptime.load(recording(script)[2])
    steps = {
        row["number"]: row
        for row in found.steps.filter(kind="train", traced=True).iter_rows(named=True)
    }
    ops = found.spans.filter(role="op", layer=found.layers.filter(kind="layer")["name"][0])
    assert every(
        0 <= start - steps[number]["start_ns"] <= steps[number]["duration_ns"]
        for number, start in ops.select("step", "start_ns").iter_rows()
    )


def test_a_retrace_names_its_argument(recording):
    (log,) = logs_in(recording("loop.py")[2])
    assert not any(each["fresh"] for each in log.all("compile"))
    assert [each["changed"] for each in log.all("compile", function="scale")] == [
        [],
        [{"argument": "by", "was": "1", "now": "2", "how": "value"}],
    ]
