"""The recorder changes nothing that a script does, and loses nothing without saying so."""

import os
import signal
import subprocess
import time
import venv

import pytest

from tb_steptime.recorder.base import limits
from tb_steptime.recorder.base import process as facts
from tests.builders import faults, report
from tests.recorder.harness import RECORD, SCRIPTS, command, line_of, logs_in, recorded, unwrapped
from tests.support import every, interpreter


def hazard(logdir, *args, **options):
    return recorded(logdir, None, "hazards.py", *args, **options)


def trained(log):
    return [step.number for step in log.steps("train")]


@pytest.mark.parametrize(
    ("name", "exists"),
    [
        ("make_logdir", False),
        ("run_a_helper_first", False),
        ("need_empty_logdir", True),
        ("clear_logdir_after_evaluating", True),
    ],
)
def test_until_it_trains_the_log_directory_is_the_scripts_own(tmp_path, name, exists):
    logdir = tmp_path / "logs"
    if exists:
        logdir.mkdir()
    log = hazard(logdir, name, logdir).log
    assert trained(log) == [0, 1, 2]
    assert log.records[0]["type"] == "process"
    assert len(log.part("set-up").steps()) in (3, 36)


def test_nothing_shows_in_or_stays_beside_a_directory_that_the_script_makes(tmp_path):
    (tmp_path / "data").touch()
    logdir = tmp_path / "runs/a"
    assert trained(hazard(logdir, "need_new_logdir", logdir).log) == [0, 1, 2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "runs"]


@pytest.mark.parametrize("awake", [[], ["awake"]])
def test_a_job_that_is_killed_as_it_starts_has_a_log(tmp_path, awake):
    (tmp_path / "data").touch()
    logdir = tmp_path / "runs/a"
    argv = [*RECORD, "--logdir", logdir, *command(None, "hazards.py", "hang_at_start", *awake)]
    line = line_of("hazards.py", "a rank that never comes")
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=SCRIPTS) as process:
        try:
            process.stdout.readline()
            (log,) = tmp_path.rglob("*.steptime")  # there before the script's first line
            deadline = time.monotonic() + 60
            while line.encode() not in log.read_bytes() and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            process.kill()
    assert not logdir.parent.exists()
    for path in (logdir, logdir.parent, tmp_path):
        found = report(path)
        assert found["verdict"]["state"] != "no-fault"
        assert line in [one["where"] for one in found["code"]["lines"]]


def test_a_rank_that_fails_before_its_first_step_has_a_log(tmp_path):
    logs = {
        log.all("process")[0]["task"]: log
        for log in hazard(tmp_path, "launch_a_rank_that_fails").logs
    }
    assert [crash["error"] for crash in logs["worker:1"].all("crash")] == ["KeyError"]


@pytest.mark.parametrize(
    ("name", "status", "error", "line"),
    [
        ("exit_after_an_error", 1, "KeyError", "raise KeyError"),
        ("exit_by_the_builtin", 1, "SystemExit", "  exit(1)"),
        ("fail_on_a_thread", 0, "KeyError", "raise KeyError"),
    ],
)
def test_a_failure_that_python_does_not_report_is_a_crash(tmp_path, name, status, error, line):
    (crash,) = hazard(tmp_path, name, status=status).log.all("crash")
    assert (crash["error"], crash["where"]) == (error, line_of("hazards.py", line))


@pytest.mark.parametrize(("name", "signals"), [("go_on_after_exit", 0), ("exit_in_a_handler", 1)])
def test_other_exits_are_no_crash(tmp_path, name, signals):
    log = hazard(tmp_path, name).log
    assert (log.all("crash"), len(log.all("terminated"))) == ([], signals)


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "150000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cores_are_those_of_the_container(tmp_path, monkeypatch, files, limit):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "CGROUP", str(tmp_path))
    assert facts.describe()["cores"] == (limit or len(os.sched_getaffinity(0)))


def test_a_later_deletion_gives_one_warning_and_a_new_log(tmp_path):
    run = hazard(tmp_path, "delete_logdir_later", tmp_path, warnings=1)
    assert trained(run.log) == [5, 6, 7]
    (notice,) = report(tmp_path)["notices"]
    assert "was deleted" in notice and "was deleted" in run.warnings[0]


def test_a_log_directory_that_is_deleted_in_the_end_stays_deleted(tmp_path):
    hazard(tmp_path, "tidy_up", tmp_path, warnings=1)
    assert not tmp_path.exists()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_workers_of_a_pool_keep_their_steps(tmp_path, method):
    assert sum(len(trained(log)) for log in hazard(tmp_path, "pool", method).logs) == 20
    assert faults(report(tmp_path)) == []


@pytest.mark.parametrize(
    "name", ["wait_in_python", "wait_in_c", "wait_with_a_handler", "wait_with_input_workers"]
)
def test_sigterm_still_kills_and_loses_nothing(tmp_path, name):
    argv = [*RECORD, "--logdir", str(tmp_path), "--", *command(None, "hazards.py", name)]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert process.stdout.readline() == "true\n", "the script can see our handler"
            process.terminate()
            assert process.wait(30) == -signal.SIGTERM
        finally:
            process.kill()
    assert trained(*logs_in(tmp_path)) == [0, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["steptime"]


@pytest.mark.parametrize("name", ["reset_the_signal_in_c", "replace_itself", "join_all_threads"])
def test_it_ends_as_it_would_have_with_all_its_steps(tmp_path, name):
    assert trained(hazard(tmp_path, name).log) == list(range(6))


def test_nothing_is_written_to_a_descriptor_that_the_script_has_reused(tmp_path):
    assert len(trained(hazard(tmp_path, "close_all_files", tmp_path / "theirs").log)) == 6
    assert (tmp_path / "theirs").read_bytes() == b""


def test_hooked_functions_pickle(tmp_path):
    assert len(trained(hazard(tmp_path, "pickle_what_is_hooked").log)) == 3


def test_setting_the_wall_clock_changes_no_duration(tmp_path):
    steps = hazard(tmp_path, "set_the_clock").log.steps()
    assert every(0.02e9 <= step.duration_ns < 60e9 for step in steps)
    assert report(tmp_path)["duration_s"] < 600


def test_two_threads_get_a_log_each(tmp_path):
    unwrapped(tmp_path, None, "hazards.py", "two_threads", tmp_path)
    assert [len(trained(*logs_in(tmp_path / name))) for name in "ab"] == [10, 20]


def test_two_threads_get_a_file_each_under_the_command(tmp_path):
    assert sorted(len(trained(log)) for log in hazard(tmp_path, "two_threads").logs) == [10, 20]


def test_the_report_says_when_overlapping_steps_were_left_out(tmp_path):
    assert trained(hazard(tmp_path, "overlap").log) == [0]
    assert any("another thread" in hint["text"] for hint in report(tmp_path)["hints"])


@pytest.mark.parametrize("python", ["installed", "bare", "old"])
def test_a_star_import_works_without_tensorflow_or_our_dependencies(tmp_path, python):
    if python == "bare":
        venv.create(tmp_path / "bare", symlinks=True)
    found = {"installed": RECORD[0], "bare": tmp_path / "bare/bin/python"}.get(python)
    script = "from tb_steptime import *; print('load' in dir(), bool(StepTimeHook and record))"
    argv = [*RECORD, "--logdir", tmp_path, "--", found or interpreter("tf1"), "-c", script]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{python == 'installed'} True\n", done.stderr
