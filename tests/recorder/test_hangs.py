"""Live processes that stand still. Each test waits for what it expects, however long that takes."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from tests.builders import command as run_command
from tests.builders import report
from tests.recorder.harness import RECORD, SCRIPTS, command, line_of, logs_in

SCRIPT = "hanging.py"
HANGS = ["a_busy_loop", "a_regex", "a_sleep", "a_deadlock", "at_start_up", "at_the_exit"]
WORK = ["a_compile", "an_evaluation", "an_iterator"]


@contextlib.contextmanager
def started(home, case, stack=None):
    (home / "kept").touch()  # a log waits in the nearest directory that is not empty
    argv = [*RECORD, "--quiet", "--logdir", home / case, "--", *command(stack, SCRIPT, case)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, cwd=SCRIPTS, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            kill(process)


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def alarm(process):
    return next(line for line in process.stderr if line.startswith("tb-steptime: "))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """They all wait at once."""
    home = tmp_path_factory.mktemp("hangs")
    with contextlib.ExitStack() as stack:
        cases = (*HANGS, *WORK, "a_stall")
        yield {case: (stack.enter_context(started(home, case)), home / case) for case in cases}


def check_hang(process, logs, case):
    where = line_of(SCRIPT, f"# {case}")
    assert f" at {where} in " in alarm(process)
    for is_live in (True, False):
        assert (process.poll() is None) == is_live
        found = report(logs)
        assert (found["verdict"]["state"], found["findings"][0]["where"]) == ("hung", where)
        assert where in found["verdict"]["threads"][0]["text"]
        kill(process)
    assert "tb-steptime" not in process.stderr.read()
    assert run_command("report", logs, "--fail-on", "stuck")[0] == 1
    return found["verdict"]["threads"]


@pytest.mark.parametrize("case", HANGS)
def test_a_hang_has_its_line_while_it_lasts_and_after_a_kill(running, case):
    threads = check_hang(*running[case], case)
    if case == "a_deadlock":
        assert line_of(SCRIPT, "# the other thread") in threads[1]["text"]
        assert "with lock:" in run_command("report", running[case][1])[1]


@pytest.mark.long
def test_a_stuck_worker_has_the_line(tmp_path):
    with started(tmp_path, "in_a_worker", "torch") as process:
        threads = check_hang(process, tmp_path / "in_a_worker", "in_a_worker")
    assert [one["name"] for one in threads[:2]] == [
        "A thread making input in a loader's worker",
        "The training thread",
    ]


@pytest.mark.parametrize("case", WORK)
def test_slow_work_is_no_hang(running, case):
    process, logs = running[case]

    def is_past_the_readers_patience():
        log = next(iter(logs_in(logs)), None)
        times = [one["time"] for one in log.all("sample")] if log and log.all("stall") else []
        return times and times[-1] - log.all("stall")[0]["time"] > 3e9

    while not is_past_the_readers_patience():
        assert process.poll() is None
        time.sleep(0.1)
    assert report(logs)["verdict"]["state"] not in ("hung", "crashed")
    process.terminate()
    assert "tb-steptime" not in process.communicate()[1]
    if case != "an_iterator":  # whoever stops a process that only waits has lost patience with it
        assert report(logs)["verdict"]["state"] not in ("hung", "crashed")


def test_a_run_that_goes_on_has_only_had_a_stall(running):
    process, logs = running["a_stall"]
    assert "may be hung" in alarm(process)
    process.communicate("\n")
    assert process.returncode == 0 and report(logs)["verdict"]["state"] in ("no-fault", "faults")
