"""Runs `scripts/job.py` under the recorder."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.recorder.harness import RECORD
from tests.support import interpreter

SCRIPT = Path(__file__).parent / "scripts/job.py"


def line(mark):
    lines = SCRIPT.read_text().splitlines()
    return f"job.py:{1 + next(at for at, text in enumerate(lines) if text.endswith(f'# {mark}'))}"


def run(logdir, *arguments, launcher=(), options=()):
    """Returns what the job printed. One that hangs is terminated, as a scheduler would."""
    recorder = [*RECORD, "--quiet", "--logdir", logdir, *options, "--"] if logdir else []
    command = [*recorder, interpreter("torch"), *launcher, SCRIPT.name, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=SCRIPT.parent, start_new_session=True, **pipes) as job:
        try:
            said = job.stdout.readline()
            with suppress(subprocess.TimeoutExpired):
                job.wait(7 if said.startswith("planted") else 120)
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGTERM)
                time.sleep(2)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    return said
