"""`make test-gpu` on a machine without a GPU."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, interpreter


@pytest.mark.parametrize("stack", [None, pytest.param("torch", marks=pytest.mark.long)])
def test_it_fails_and_says_why(tmp_path, stack):
    argv = [interpreter(stack) if stack else sys.executable, ROOT / "tests/gpu/record.py", tmp_path]
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("No CUDA device")
