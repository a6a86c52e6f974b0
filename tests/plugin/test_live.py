"""A long run that is still being written."""

import os
import socket
import subprocess
import sys
import threading
import time

from tb_steptime.plugin import watcher
from tests.analysis.test_endings import CUT, STEPS
from tests.builders import T0, EventFile, ns, recorded
from tests.plugin.serving import serve


def test_a_refresh_does_not_wait_for_the_analysis(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_LONG", 3)
    monkeypatch.setattr(watcher, "_PATIENCE", 30)
    may_finish, analyse = threading.Event(), watcher.overview
    monkeypatch.setattr(watcher, "overview", lambda run: may_finish.wait(60) and analyse(run))
    now = round(time.time()) - T0
    log, get = EventFile(tmp_path, start=now), serve(tmp_path)

    def train(numbers):
        same = {"kind": "train", "name": "step", "count": 1, "traced": 0, "duration_ns": 10**8}
        steps = {name: [value] * len(numbers) for name, value in same.items()}
        steps |= {"number": list(numbers), "start": [ns(now + number) for number in numbers]}
        log.records(now + numbers[-1], {"type": "steps", **steps})

    def steps():
        return get("overview", run=tmp_path.name)["steps"]["count"]

    train(range(10))
    assert steps() == 10
    train(range(10, 20))
    assert [steps() for _ in range(3)] == [10] * 3
    may_finish.set()
    deadline = time.monotonic() + 60
    while steps() < 20:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert steps() == 20


def test_a_run_stops_being_live_when_its_process_exits_without_a_word(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_PATIENCE", 30)
    here = {"host": socket.gethostname(), "pid_namespace": os.readlink("/proc/self/ns/pid")}
    never_silent, get = round(time.time()) - T0 + 3600, serve(tmp_path)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        recorded(tmp_path, STEPS, pid=process.pid, start=never_silent, end=CUT, born=here)
        assert get("overview", run=tmp_path.name)["live"]
        process.communicate(b"\n")
    deadline = time.monotonic() + 60
    while get("overview", run=tmp_path.name)["live"]:
        assert time.monotonic() < deadline
        time.sleep(0.02)
