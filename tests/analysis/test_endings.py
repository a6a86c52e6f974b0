"""Only a run that trained, ended well and was fully checked is called sound, or passes a gate."""

import os
import socket
import subprocess
import sys
import time

import pytest

import tb_steptime
from tb_steptime.diagnosis import REMEDIES
from tb_steptime.formats.io.reading import Limits
from tb_steptime.reports.diagnosis import summary
from tb_steptime.runs import read_runs
from tests.builders import T0, command, line_samples, ns, recorded, report, save_records, timed

STEPS = [0.02] * 30
CUT = "sample"  # the last record of a log that just stops
WAITING = line_samples(2, 11, ("gap", 11, "t.py:7", "python"))


def crash(seconds, error="KeyError", step=9):
    return {"type": "crash", "time": ns(seconds), "error": error, "where": "t.py:3", "step": step}


def notice(text, **more):
    return {"type": "notice", "time": ns(1.7), "text": text, **more}


def rank(number, steps=STEPS, **more):
    return {"durations": steps, "task": f"worker:{number}", "pid": 10 + number, **more}


def alone(steps=STEPS, **more):
    return {"durations": steps, **more}


def now(seconds_ago):
    return time.time() - T0 - seconds_ago


def write(directory, processes):
    for process in processes:
        recorded(directory, **process)
    return directory


def stall(seconds, state, **more):
    return {"type": "stall", "time": ns(seconds), "since": ns(1.6), "state": state, **more}


THREADS = [
    ["training", None, [["<module>", "t.py", 9, True], ["get", "queue.py", 171, False]]],
    ["input", 7, [["read", "data.py", 4, True]]],
]
CHILD = {"born": {"parent": 1}}
BAD = {
    "another rank raises": (
        [rank(0), rank(1, STEPS[:10], more=[crash(1.3)])],
        "crashed",
        "Rank 1 crashed after step 9, at t.py:3: KeyError.",
    ),
    "a rank raises at start-up, the other waits, and the launcher gives up": (
        [
            alone([], idle=14, more=[crash(15, "ChildFailedError", None)]),
            rank(0, idle=12, end="terminated", **CHILD),
            rank(1, [], more=[crash(1, step=None)], **CHILD),
        ],
        "crashed",
        "Rank 1 crashed before its first training step, at t.py:3: KeyError.",
    ),
    "only the launcher knows": (
        [alone([], idle=1, more=[crash(2, "ChildFailedError", None)]), rank(0, **CHILD)],
        "crashed",
        "Process 1 crashed outside of training, at t.py:3: ChildFailedError.",
    ),
    "another rank is killed": (
        [rank(0), rank(1, STEPS[:10], end=CUT)],
        "crashed",
        "Rank 1 ended abruptly after step 9",
    ),
    "stuck, then SIGTERM": (
        [alone(idle=12, end="terminated", more=[WAITING])],
        "hung",
        "The run was hung for 12.0 s after step 29, at t.py:7. Then it got SIGTERM.",
    ),
    "stuck, then SIGKILL": (
        [alone(idle=12, end=CUT)],
        "hung",
        "12.0 s after step 29. Then it was",
    ),
    "stuck, then Ctrl-C": (
        [alone(idle=12, more=[crash(13.6, "KeyboardInterrupt", 29)])],
        "hung",
        "at t.py:3. Then it was stopped with Ctrl-C.",
    ),
    "a worker hangs": (
        [alone(idle=12, end=CUT, more=[stall(12, "hung", where="data.py:4", threads=THREADS)])],
        "hung",
        "hung for 12.0 s after step 29, at data.py:4, which makes its input.",
    ),
    "stuck in a save": (
        [alone(idle=12, end="terminated", more=save_records(0, 1.7, 0)[:1])],
        "hung",
        "hung for 12.0 s",
    ),
    "stuck behind steps that were only launched": (
        [alone(idle=12, end="terminated", wait_ns=[0] * 30, wait_end=[None] * 30)],
        "hung",
        "hung for 12.0 s",
    ),
    "another rank is stuck": (
        [rank(0), rank(1, STEPS[:10], idle=12, end="terminated")],
        "hung",
        "Rank 1 was hung for 12.0 s after step 9",
    ),
    "a launcher that raises when its stuck rank is stopped": (
        [
            alone([], idle=13, more=[crash(14, "SignalException", None)]),
            rank(0, idle=12, end="terminated", **CHILD),
        ],
        "hung",
        "`worker:0` was hung for 12.0 s",
    ),
    "a hang at start-up, after a good run": (
        [alone(), alone([], pid=2, start=100, idle=11, end="terminated")],
        "hung",
        "The run was hung for 12.0 s before its first training step",
    ),
    "the recording stops": (
        [alone(end=CUT, more=[notice("recording has stopped (OSError)")])],
        "incomplete",
        "The recording stopped after step 29",
    ),
    "the hooks for steps fail": (
        [alone(idle=50, more=[notice("JAX's steps are no longer recorded", topic="steps")])],
        "incomplete",
        "The recording is incomplete: JAX's steps are no longer recorded, so the rest",
    ),
    "no step": ([alone([])], "too-little", "the logs hold no steps"),
    "no training step": ([alone(kind=["eval"] * 30)], "too-little", "no training steps"),
}
POOL = [["<module>", "t.py", 9, True], ["worker", "multiprocessing/pool.py", 114, False]]
GOOD = {
    "SIGTERM while advancing": [alone(end="terminated")],
    "Ctrl-C while advancing": [alone(more=[crash(1.6, "KeyboardInterrupt")])],
    "SIGTERM in a pause like the earlier ones": [
        alone([1.0] * 99, gaps=[0] * 50 + [12] + [0] * 48, idle=12, end="terminated")
    ],
    "SIGTERM in a compile": [alone(idle=12, end="terminated", more=[stall(4, "working")])],
    "work after training": [alone(idle=0.5)],
    "a launcher that waits, and is killed": [
        alone([], idle=29, end=CUT),
        rank(0, [1] * 28, **CHILD),
    ],
    "a loader's worker that is killed": [
        rank(0, pid=1),
        rank(0, [], start=0.5, end=CUT, **CHILD),
    ],
    "a launcher that is slow to start": [alone([], idle=11), rank(0, start=10, **CHILD)],
    "a shell script's server that is killed": [
        alone([], pid=2, idle=20, end=CUT, born={"command": 1}),
        alone(pid=3, start=2, born={"command": 1}),
    ],
    "a parameter server": [rank(0, [1] * 28), alone([], task="ps:0", idle=28, end=CUT)],
    "a pool's idle worker": [
        alone([], idle=40),
        alone([1] * 38, pid=2, **CHILD),
        alone(
            pid=3,
            idle=38,
            end="terminated",
            more=[timed("stacks", 39, 1, during="gap", stacks=[[POOL, 10**9]])],
            **CHILD,
        ),
    ],
    "a resumed attempt": [
        alone([1] * 30, idle=40, end=CUT),
        alone([1] * 30, pid=2, start=80, first=30),
    ],
}


def gates(logs, good):
    return [
        command(*arguments)[0]
        for arguments in (
            ("report", logs, "--fail-on", "any"),
            ("report", logs, "--fail-on", "retracing", "--steps", "2:25"),
            ("compare", good, logs, "--max-slowdown", "50%"),
            ("compare", logs, good, "--max-slowdown", "50%"),
        )
    ]


@pytest.mark.parametrize("case", BAD)
def test_every_interface_says_what_happened(tmp_path, case):
    processes, state, text = BAD[case]
    logs, good = write(tmp_path / "logs", processes), write(tmp_path / "good", [alone()])
    (run,) = tb_steptime.load(logs)
    assert (run.verdict.state, report(logs)["verdict"]["text"]) == (state, run.verdict.text)
    assert text in run.verdict.text
    said = [summary(read_runs([str(logs)], None, Limits())[0][0], "logs")]
    said += [
        "".join(command("report", logs, "--format", f)[1:]) for f in ("text", "markdown", "csv")
    ]
    said += [command("compare", good, logs)[1]]
    assert [text in " ".join(one.split()) for one in said] == [True] * 5
    failure = 1 if state in ("crashed", "hung") else 2
    assert gates(logs, good) == [failure, failure, 2, 2]


@pytest.mark.parametrize("case", GOOD)
def test_an_ordinary_end_is_no_fault(tmp_path, case):
    logs = write(tmp_path, GOOD[case])
    assert report(logs)["verdict"]["state"] == "no-fault"
    assert command("report", logs, "--fail-on", "any")[0] == 0


def test_a_check_that_raises_passes_no_gate(tmp_path, monkeypatch):
    logs = write(tmp_path, [alone()])
    assert gates(logs, logs) == [0, 0, 0, 0]
    monkeypatch.setitem(
        REMEDIES, "save-overhead", REMEDIES["save-overhead"]._replace(find=lambda *_: 1 / 0)
    )
    verdict = report(logs)["verdict"]
    assert verdict["state"] == "incomplete" and "(save-overhead)" in verdict["text"]
    assert gates(logs, logs) == [2, 2, 2, 2]


@pytest.mark.parametrize(
    ("steps", "idle", "state"),
    [(STEPS, 0, "no-fault"), (STEPS, 12, "hung"), ([], 12, "too-little")],
)
def test_a_live_run_is_sound_while_it_advances(tmp_path, steps, idle, state):
    recorded(tmp_path, steps, start=now(2 + idle), idle=idle, end=CUT)
    assert report(tmp_path)["verdict"]["state"] == state


def test_a_process_that_has_just_died_here_is_not_live(tmp_path):
    dead = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    here = {"host": socket.gethostname(), "pid_namespace": os.readlink("/proc/self/ns/pid")}
    states = []
    for pid, born in ((dead, here), (os.getpid(), here), (dead, here | {"pid_namespace": "other"})):
        logs = tmp_path / str(len(states))
        recorded(logs, STEPS, pid=pid, start=now(2), end=CUT, born=born)
        states.append(report(logs)["verdict"]["state"])
    assert states == ["crashed", "no-fault", "no-fault"]
