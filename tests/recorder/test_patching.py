"""A fault in a hook never reaches the function's caller."""

import pytest

from tb_steptime.recorder import runtime
from tb_steptime.recorder.patching import observed


def fails_before(call):
    call.args = ("changed",)
    raise RuntimeError("a bug")
    yield


def fails_after(call):
    yield
    raise RuntimeError("a bug")


@pytest.fixture(autouse=True)
def no_warning_yet(monkeypatch):
    monkeypatch.setattr(runtime, "_warned", False)


@pytest.mark.parametrize("hook", [fails_before, fails_after])
def test_each_call_runs_once_and_there_is_one_warning(hook, capsys):
    calls = []
    function = observed(lambda value: calls.append(value) or value, hook, "train")
    assert [function(1), function(2)] == calls == [1, 2]
    assert capsys.readouterr().err == (
        "tb-steptime: train is no longer recorded (RuntimeError: a bug). Training goes on.\n"
    )


def test_the_functions_own_error_wins_over_the_hooks():
    with pytest.raises(ZeroDivisionError):
        observed(lambda: 1 / 0, fails_after, "train")()
