"""A hook is invisible to its function's caller, and so is a fault in it."""

import inspect
import warnings
from types import SimpleNamespace

import pytest

from tb_steptime import record, step
from tb_steptime.recorder import kit
from tb_steptime.recorder.base import active
from tb_steptime.recorder.kit import Hooks
from tests.recorder.harness import logs_in


def passes(call):
    yield


def fails_before(call):
    call.args = ("changed",)
    raise RuntimeError("a bug")
    yield


def fails_after(call):
    try:
        yield
    finally:
        raise RuntimeError("a bug")


@pytest.fixture(autouse=True)
def no_warning_yet(monkeypatch):
    monkeypatch.setattr(active, "_warned", False)
    monkeypatch.setattr(active, "gaps", [])


def hooked(function, hook):
    return Hooks("batches", "steps").wrap(function, hook)


@pytest.mark.parametrize("hook", [fails_before, fails_after])
def test_each_call_runs_once_and_there_is_one_warning(hook, capsys):
    calls = []
    function = hooked(lambda value: calls.append(value) or value, hook)
    assert [function(1), function(2)] == calls == [1, 2]
    assert capsys.readouterr().err == (
        "tb-steptime: batches are no longer recorded (RuntimeError). Training goes on.\n"
    )


def test_the_functions_own_error_wins_over_the_hooks():
    with pytest.raises(ZeroDivisionError):
        hooked(lambda: 1 / 0, fails_after)()


def test_a_hooked_function_keeps_its_arguments():
    def fit(x, epochs=1, *, verbose=0):
        pass

    assert inspect.getfullargspec(hooked(fit, passes)) == inspect.getfullargspec(fit)


def test_a_warning_still_points_at_the_caller():
    with pytest.warns(UserWarning) as caught:
        hooked(lambda: warnings.warn("old", stacklevel=2), passes)()
    assert caught[0].filename == __file__


def test_a_missing_function_is_reported_only_if_no_version_of_it_is_there():
    hooks, module = Hooks("saves", "saves"), SimpleNamespace(new=len)
    hooks.add(passes, "library:old", "library:new")
    for _, install in hooks.installers:
        install(module)
    hooks.check("library 2")
    assert (module.new.__wrapped__, active.gaps) == (len, [])
    hooks.add(passes, "library:gone")
    hooks.check("library 2")
    assert active.gaps == [("saves", "saves are not recorded on library 2")]


def test_a_target_may_stand_for_several():
    hooks, module = Hooks("saves", "saves"), SimpleNamespace(save=len, load_all=len, dump=len)
    hooks.optional(passes, "library(|.io):(save|load)(_all|)")
    for name, install in hooks.installers:
        if name == "library.io":
            install(module)
    assert [name for name, one in vars(module).items() if one is not len] == ["save", "load_all"]


def test_a_hook_that_takes_the_recorder_runs_only_during_a_recording(tmp_path):
    given = []
    function = hooked(int, lambda call, recorder: given.append(recorder))
    function()
    with record(tmp_path):
        assert (function(), given) == (0, [kit.current()])


@pytest.mark.parametrize("in_two_calls", [False, True])
def test_a_hook_that_fails_in_a_step_leaves_it_closed(tmp_path, in_two_calls):
    opened = []

    def whole(call):
        with kit.current().steps.step("eval", "hooked"):
            yield from fails_before(call)

    def begin(call):
        opened.append(kit.current().steps.begin("eval", "hooked"))

    hooks = Hooks("batches", "steps", on_failure=lambda: opened and opened[0].discard())
    with record(tmp_path):
        for hook in [begin, fails_before] * 2 if in_two_calls else [whole]:
            hooks.wrap(int, hook)()
        with step():
            pass
    (log,) = logs_in(tmp_path)
    assert [each.kind for each in log.steps()] == ["train"]
    assert log.all("notice", topic="steps")
