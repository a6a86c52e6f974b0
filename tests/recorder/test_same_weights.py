"""Recording, from the command or from code, changes neither a weight nor a random number."""

import functools

import pytest

from tests.recorder import warm
from tests.recorder.harness import recorded

pytestmark = pytest.mark.long

FLAVOURS = [("tf1", "keras"), ("tf1", "estimator"), ("tf2", "keras"), ("tf2", "tf_keras")]


@functools.cache
def unrecorded(stack, flavour):
    return warm.unwrapped("nowhere", stack, "same_weights.py", flavour).printed


@pytest.mark.parametrize(("stack", "flavour"), FLAVOURS)
def test_under_the_command(tmp_path, stack, flavour):
    run = recorded(tmp_path, stack, "same_weights.py", flavour, options=["--trace-every", "3"])
    assert run.printed == unrecorded(stack, flavour)
    assert len(run.log.steps("train")) == 32
    assert sum(step.traced for step in run.log.steps("train")) == 10


def test_recurrent_layers_and_an_eager_loop(tmp_path):
    options = ["--trace-every", "3"]
    run = warm.recorded(tmp_path, "tf2", "same_weights.py", "recurrent", options=options)
    assert run.printed == unrecorded("tf2", "recurrent")
    assert sum(step.traced for step in run.log.steps("train")) == 5


@pytest.mark.parametrize(("stack", "flavour"), FLAVOURS)
def test_with_the_callback_or_the_hook(tmp_path, stack, flavour):
    run = warm.unwrapped(tmp_path, stack, "same_weights.py", flavour, tmp_path)
    assert run.printed == unrecorded(stack, flavour)
    assert len(run.logs) == 2  # it trains twice
    for log in run.logs:
        assert len(log.steps("train")) == 16
        assert len(log.traces() or log.profiles()) == 5
        assert not log.steps("predict")
        assert log.records[-1]["type"] == "end"
        if flavour == "estimator":
            assert log.saves()[-1]["step"] == log.steps("train")[-1].number
        if stack == "tf2":  # its pipeline was built before the callback
            (stage,) = (stage for stage in log.stages() if stage["function"] == "jitter")
            assert stage["name"].encode() in b"".join(log.profiles())
            assert log.layers()
