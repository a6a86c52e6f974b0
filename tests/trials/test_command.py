"""`fix --verify` as users run it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.builders import command
from tests.cases.packing import unpack
from tests.cases.project import Project
from tests.support import interpreter
from tests.trials.test_sandbox import contents

SCRIPT = Path(__file__).parent / "scripts/waits.py"
OURS = [sys.executable, "-m", "tb_steptime"]
CASE = "frameworks/torch_faults-slow_examples"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryDirectory() as scratch:  # short, since workers put sockets in it
        monkeypatch.setenv("TMPDIR", scratch)
        yield tmp_path


@pytest.fixture
def project(home):
    """A script with a stored log, in `plain/logs`."""
    return Project(unpack(CASE, home), CASE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--verify", "needs your command"),
        ("--verify -- no-such-program", "cannot run no-such-program"),
        ("--verify --time soon -- true", "'soon' is not a time"),
        ("--time 5min", "--time needs --verify"),
        ("--verify -- true", "can't be tried, since it made no training step"),
        ("--verify -- ls no-such-file", "ended with status 2 (ls: "),
    ],
)
def test_a_command_that_cannot_be_tried_is_an_error(project, arguments, message):
    status, printed, said = command("fix", "plain/logs", *arguments.split())
    assert (status, printed) == (2, "") and message in said


def test_a_changed_script_is_not_tried(project):
    project.script.write_text(project.script.read_text() + "\n")
    status, _, said = command("fix", "plain/logs", "--verify", "--", "true")
    assert status == 2 and "has changed since the run" in said and "running" not in said


def test_without_verify_the_patch_says_that_it_has_not_been_run(project):
    _, diff, said = command("fix", "plain/logs")
    assert "# This patch has not been run." in diff
    assert "has not been run" in said and "`tb-steptime fix plain/logs --verify -- COMMAND`" in said


def test_the_time_bounds_the_whole(project):
    arguments = ["--verify", "--time", "3s", "--format", "json", "--", "sleep", "1000"]
    status, printed, said = command("fix", "plain/logs", *arguments)
    found = json.loads(printed)
    assert (status, found["stopped"], found["diff"]) == (0, "time", "") and "time was up" in said


@pytest.mark.long
@pytest.mark.timed
def test_an_interruption_keeps_what_is_proven_and_leaves_nothing(project, home):
    before = contents(home)
    arguments = [*OURS, "fix", "plain/logs", "--verify", "--", *project.command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, start_new_session=True, **pipes) as process:
        verified = next(line for line in process.stderr if "Verified" in line)
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)
        diff, _ = process.communicate()
    assert process.returncode == 130 and "95% interval" in verified
    assert (
        "it trains the same: 120 updates; the same 960 rows, in order; the same weights" in verified
    )
    assert contents(home) == before and os.listdir(os.environ["TMPDIR"]) == []
    subprocess.run(["git", "apply"], input=diff, text=True, check=True)
    assert "num_workers=4, persistent_workers=True" in project.script.read_text()


@pytest.mark.long
@pytest.mark.timed
def test_ranks_are_stopped_early_and_the_answer_for_a_flag_is_that_flag(home):
    script = Path(shutil.copy(SCRIPT, home))
    launch = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", script.name]
    training = [interpreter("torch"), *launch, "--steps", "150"]
    subprocess.run([*OURS, "record", "--logdir", "logs", "--", *training], check=True)
    arguments = [*OURS, "fix", "logs", "--verify", "--time", "4min", "--format", "json", "--"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*arguments, *training], **pipes) as process:
        assert any("Verified" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate()[0])
    first, saving = found["edits"][0], found["saving"]
    assert (first["status"], first["result"], first["compared"][-1]) == (
        "verified",
        "same",
        "on 2 ranks",
    )
    assert (found["diff"], found["settings"]) == ("", ["run with `--workers 4`"])
    assert saving["basis"] == "extrapolated" and saving["trial_updates"] < saving["updates"] == 150
    assert saving["saved_s"] == pytest.approx(150 * 0.1 * 3 / 4, rel=0.3)
