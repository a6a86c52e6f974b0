import json
import shutil
import subprocess

import pytest

import tb_steptime
from tests.recorder.harness import SCRIPTS
from tests.support import ROOT, interpreter


@pytest.mark.long
def test_our_profiles_open_with_their_steps_in_xprof(tmp_path):
    # A copy, since XProf writes beside the profile.
    profile = shutil.copy(min(ROOT.glob("demo_logs/starved_input/**/*.xplane.pb")), tmp_path)
    command = [interpreter("tf2"), SCRIPTS / "xprof_steps.py", profile]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    numbers = tb_steptime.load(profile)[0].steps["number"]
    assert [int(step.split()[-1]) for step in listed] == numbers.to_list()
