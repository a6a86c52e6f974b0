"""The recorder changes nothing that a script does, and loses nothing without saying so."""

import signal
import subprocess
import venv

import pytest

from tests.builders import faults, report
from tests.recorder.harness import RECORD, command, logs_in, recorded, unwrapped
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


@pytest.mark.parametrize("name", ["wait_in_python", "wait_in_c", "wait_with_a_handler"])
def test_sigterm_still_kills_and_loses_nothing(tmp_path, name):
    argv = [*RECORD, "--logdir", str(tmp_path), "--", *command(None, "hazards.py", name)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "true\n", "the script can see our handler"
            process.terminate()
            assert process.wait(30) == -signal.SIGTERM
        finally:
            process.kill()
    assert trained(*logs_in(tmp_path)) == [0, 1, 2]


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
