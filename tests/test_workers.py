"""Worker processes, wherever they are started."""

import os
import signal
import time

import psutil
import pytest

from tb_steptime import StepTimeError, workers


def test_output_at_start_up_or_in_a_task_does_not_get_into_the_results(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('welcome'); print('no newline', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with workers.Workers(1) as pool:
        assert pool.submit(print, "noise", flush=True).result(60) is None
        assert pool.submit(pow, 2, 5).result(60) == 32


def test_a_killed_worker_is_an_error_and_the_next_task_gets_a_new_one():
    with workers.Workers(1) as pool:
        first = pool.submit(os.getpid).result(60)
        with pytest.raises(StepTimeError, match="worker process ended with status -9"):
            pool.submit(os.kill, first, signal.SIGKILL).result(60)
        assert pool.submit(os.getpid).result(60) != first


def test_an_interrupt_ends_a_busy_worker():
    with pytest.raises(KeyboardInterrupt), workers.Workers(1) as pool:
        pid = pool.submit(os.getpid).result(60)
        task = pool.submit(time.sleep, 3600)
        while not task.running():
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert not psutil.pid_exists(pid)
