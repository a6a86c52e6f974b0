"""An exception of the script's reaches the script wherever it lands, and recording goes on."""

import ast
import ctypes
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from tb_steptime.recorder.base.guard import guarded, uninterrupted
from tb_steptime.recorder.timing.state import State
from tb_steptime.recorder.timing.step import Step
from tb_steptime.recorder.timing.waits import Waits
from tests.recorder.harness import recorded
from tests.support import ROOT

LOOPS = {"plain": None, "torch": "torch", "jax": "torch", "function": "tf2", "session": "tf1"}


@pytest.mark.parametrize(
    "loop", [pytest.param(name, marks=[pytest.mark.long] * bool(LOOPS[name])) for name in LOOPS]
)
def test_an_exception_at_any_entry_arrives_and_recording_goes_on(tmp_path, loop):
    (temporary := tmp_path / "tmp").mkdir()
    options, env = ["--trace-every", "2"], {"TMPDIR": str(temporary)}
    run = recorded(
        tmp_path / "logs", LOOPS[loop], "interrupted.py", loop, tmp_path, options=options, env=env
    )
    log, landed = run.log, run.printed["landed"]
    assert run.printed["lost"] == [] and len(landed) > (20 if loop == "plain" else 100)
    steps, saves = log.steps("train"), log.all("save_begin")
    wanted = (3, loop != "plain", loop in ("torch", "function", "session"))
    found = {}
    for span in log.all("span"):
        window = range(span["start"], span["start"] + span["duration_ns"])
        inside = [step.traced for step in steps if step.start in window]
        saved = any(save["start"] in window for save in saves)
        found[span["name"]] = len(inside), any(inside), saved
    assert [(name, found[name]) for name in landed if found[name] != wanted] == []
    assert [save for save in log.saves() if "duration_ns" not in save] == []
    assert log.all("end") and list(temporary.glob("tb-steptime-*")) == []


@pytest.fixture
def alarm():
    before = signal.getsignal(signal.SIGALRM)

    def arm(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    yield arm
    signal.signal(signal.SIGALRM, before)


def forgetful(number, frame):
    del number, frame
    raise ValueError("late")


def tidy(*given):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    raise ValueError("late")


@pytest.mark.parametrize("handler", [forgetful, tidy])
def test_a_handlers_exception_is_not_hidden(alarm, handler):
    with pytest.raises(ValueError, match="late"), guarded():
        alarm(handler)
        time.sleep(30)


def test_an_exception_that_another_thread_sends_is_not_hidden():
    send, target = ctypes.pythonapi.PyThreadState_SetAsyncExc, ctypes.c_ulong(threading.get_ident())
    with pytest.raises(TimeoutError), guarded():
        threading.Timer(0.01, send, (target, ctypes.py_object(TimeoutError))).start()
        for _ in range(3000):
            time.sleep(0.01)


def test_what_the_recorder_provokes_in_the_scripts_code_is_hidden():
    class Endless:
        def __len__(self):
            raise NotImplementedError

    size = None
    with guarded():
        size = len(Endless())
    assert size is None


def test_work_on_files_is_finished_before_the_exception_arrives(alarm):
    def work():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        time.sleep(0.1)
        done.append(True)

    done = []
    signal.signal(signal.SIGALRM, tidy)
    with pytest.raises(ValueError, match="late"):
        uninterrupted(work)
    assert done


def test_the_recorder_catches_exceptions_only_through_its_guard():
    def is_guarded(handler):
        calls = ast.unparse(handler.body[0])
        asks = any(name in calls for name in ("let_through(", "is_the_scripts(", ".caught("))
        return asks or any(isinstance(statement, ast.Raise) for statement in handler.body)

    # These run before the script starts, after it has ended, or while it imports a class of ours.
    outside = ("guard.py", "launch.py", "sitecustomize.py", "farewell.py", "session_hook.py")
    files = [f for f in ROOT.glob("tb_steptime/recorder/**/*.py") if f.name not in outside]
    unguarded = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if (isinstance(node, ast.ExceptHandler) and not is_guarded(node))
        or (isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"))
    ]
    assert files and unguarded == []


@pytest.mark.parametrize("is_after", [False, True])
def test_a_launched_step_is_written_once_though_writing_it_is_cut_short(monkeypatch, is_after):
    state, journal = State(), SimpleNamespace(steps=[])
    waits, state.launched = Waits(state, journal), Step("train", "step", 0, print, print)

    def cut_short(step):
        if is_after:
            Waits.write(waits, step)
        raise KeyboardInterrupt

    with monkeypatch.context() as changes, pytest.raises(KeyboardInterrupt):
        changes.setattr(waits, "write", cut_short)
        waits.write_launched()
    waits.write_launched()
    assert len(journal.steps) == 1
