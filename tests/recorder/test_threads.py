"""Sampling another thread neither hangs nor crashes the process, and keeps nothing alive."""

import gc
import re
import threading
import time
import weakref

import pytest

from tb_steptime.recorder.base import threads
from tb_steptime.recorder.timing import snapshots
from tb_steptime.recorder.timing.sampling import inputs
from tb_steptime.recorder.timing.sampling.sampler import Sampler
from tb_steptime.recorder.timing.state import State
from tests.recorder.harness import command
from tests.support import ROOT, run


@pytest.mark.parametrize("collector", ["on", "off"])
def test_under_constant_garbage_collection(tmp_path, collector):
    output = run(*command(None, "collecting.py", collector), cwd=tmp_path, timeout=120)
    assert output == "True True\n"


def test_a_sampled_frame_is_freed_without_the_collector():
    class Tensor:
        pass

    def step(tensor):
        started.set()
        sampled.wait()

    started, sampled, tensor = threading.Event(), threading.Event(), Tensor()
    thread, alive = threading.Thread(target=step, args=[tensor]), weakref.ref(tensor)
    del tensor
    gc.disable()
    try:
        thread.start()
        started.wait()
        found = len(threads.chain(threads.innermost_frames()[thread.ident])) > 1
        sampled.set()
        thread.join()
        assert found and alive() is None
    finally:
        gc.enable()


def test_a_thread_that_stays_blocked_is_walked_only_once(monkeypatch):
    walked, lock = [], threading.Lock()
    monkeypatch.setattr(inputs, "input_stack", lambda chain: walked.append(chain[0][0].f_code))

    def idle():
        lock.acquire()

    lock.acquire()
    thread, sampler = threading.Thread(target=idle), Sampler(State(), inputs.Inputs().add)
    thread.start()
    while threads.innermost_frames()[thread.ident].f_code is not idle.__code__:
        time.sleep(0.01)
    time.sleep(0.2)
    for now in range(20):
        sampler.sample(now, 1)
    lock.release()
    thread.join()
    assert walked.count(idle.__code__) == 1


def test_a_failed_read_leaves_the_collector_on():
    with pytest.raises(AttributeError):
        threads.locals_of(None)
    assert gc.isenabled()


def test_nothing_else_reads_other_threads():
    files = ROOT.glob("tb_steptime/recorder/**/*.py")
    assert [one.name for one in files if re.search(r"\b_current_frames", one.read_text())] == [
        "threads.py"
    ]


def test_a_look_at_the_stacks_keeps_none_of_their_variables_alive():
    class Tensor:
        pass

    is_seen = []

    def step():
        tensor, training = Tensor(), threading.get_ident()
        watch = threading.Thread(target=lambda: is_seen.append(training in snapshots.chains()))
        watch.start()
        watch.join()
        return weakref.ref(tensor)

    gc.disable()
    try:
        assert step()() is None
    finally:
        gc.enable()
    assert is_seen == [True]
