"""Runs the scripts beside this file in a copy, which a patch may change."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.recorder.harness import recorded
from tests.support import interpreter

SCRIPTS = Path(__file__).parent / "scripts"


def project(folder):
    return Path(shutil.copytree(SCRIPTS, folder / "project"))


def record(home, script, *arguments, status=0, options=()):
    logs = home.parent / "logs"
    return recorded(logs, "torch", home / script, *arguments, status=status, options=options)


def printed(home, *arguments, is_limited=True):
    environment = os.environ | ({} if is_limited else {"LIMIT_MB": "0"})
    command = [interpreter("torch"), *arguments]
    return subprocess.check_output(command, cwd=home, env=environment, text=True).splitlines()


def true_peak(home, *arguments):
    """The script's own lines, and the allocator's peak."""
    *lines, peak = printed(home, "true_peak.py", *arguments, is_limited=False)
    return lines, int(peak)
