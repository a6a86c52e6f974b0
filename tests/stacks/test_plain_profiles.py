"""Each TensorFlow's own profiler, with no recorder."""

import json
import os
import shutil

import pytest

from tests.builders import report
from tests.stacks.installing import SCRIPTS, STACKS
from tests.support import interpreter, run


@pytest.mark.long
@pytest.mark.parametrize("stack", STACKS)
def test_a_plain_profile_is_on_the_runs_clock(stack, tmp_path):
    elsewhere = os.environ | {"TZ": "NPT-5:45"}
    printed = run(interpreter(stack), SCRIPTS / "profile_batch.py", cwd=tmp_path, env=elsewhere)
    watch = json.loads(printed.splitlines()[-1])
    shutil.copytree(tmp_path / "logs", tmp_path / "copy", copy_function=shutil.copy)
    for name in ("logs", "copy"):
        found = report(tmp_path / name)
        assert (
            watch["start"] - 1
            < found["start"]
            < found["start"] + found["duration_s"]
            < watch["end"]
        )
        assert found["traces"][0]["start"] == pytest.approx(watch["step_starts"][49], abs=1)
        assert any(row["name"].endswith("wide") for row in found["layers"])
