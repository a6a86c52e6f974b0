"""Installing changes nothing that is there, and the viewer works with what is."""

import functools
import json
import subprocess

import pytest

from tests.browser.server import tensorboard
from tests.builders import command, faults, report
from tests.stacks.installing import NEW_PYTHON, OLD_PYTHON, STACKS
from tests.support import CORPUS, ROOT, run

pytestmark = pytest.mark.long
DEMOS = sorted(path for path in (ROOT / "demo_logs").iterdir() if path.is_dir())


@pytest.mark.parametrize("stack", STACKS)
def test_it_only_adds_packages(installed, stack, tmp_path):
    installation = installed(stack)
    assert installation.before < installation.after
    assert len(installation.after - installation.before) == 1 or stack in NEW_PYTHON
    run(installation.python, "-m", "pip", "check", cwd=tmp_path)


@pytest.mark.parametrize("stack", STACKS)
def test_the_installed_command_records(installed, stack):
    found = report(installed(stack).logs)
    assert (found["steps"]["count"], len(found["saves"]), found["notices"]) == (60, 3, [])
    assert found["traces"] and faults(found) == ["input-bound"]


def rounded(text):
    return json.loads(text, parse_float=lambda number: f"{float(number):.6g}")


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """A folder to work in, since hints name the logs relative to it, and our answers there."""
    home = tmp_path_factory.mktemp("answers")

    @functools.cache
    def of(logs):
        with pytest.MonkeyPatch.context() as changes:
            changes.chdir(home)
            command("merge", logs, "-o", "expected.pftrace", "--force")
            found = rounded(command("report", logs, "--format", "json")[1])
        return home, found, (home / "expected.pftrace").read_bytes()

    return of


@pytest.mark.parametrize("stack", NEW_PYTHON)
@pytest.mark.parametrize(
    "logs",
    [*DEMOS, CORPUS / "tf2/healthy_cnn_jit", CORPUS / "tf1/monitored"],
    ids=lambda path: path.name,
)
def test_each_protobuf_and_numpy_gives_the_same_answers(
    installed, answers, stack, logs, tmp_path, monkeypatch
):
    ours, (home, expected, trace) = installed(stack).command, answers(logs)
    monkeypatch.setenv("STEPTIME_CACHE", str(tmp_path / "cache"))
    assert rounded(run(ours, "report", logs, "--format", "json", cwd=home)) == expected
    run(ours, "merge", logs, "-o", tmp_path / "found.pftrace", cwd=home)
    assert (tmp_path / "found.pftrace").read_bytes() == trace


@pytest.mark.parametrize("stack", OLD_PYTHON)
def test_on_an_old_python_the_command_says_how_to_view(installed, stack):
    argv = [installed(stack).command, "report", "my logs"]
    done = subprocess.run(argv, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "Python 3.10" in line and line.endswith("tb-steptime report 'my logs'")


@pytest.mark.parametrize("stack", OLD_PYTHON)
def test_on_an_old_python_tensorboard_starts_and_says_how_to_view(installed, stack, tmp_path):
    said = []
    with tensorboard("--logdir", tmp_path, python=installed(stack).python, lines=said):
        pass
    (line,) = (line for line in said if "tb-steptime" in line)
    assert "Python 3.10" in line and line.endswith(f"tensorboard --logdir {tmp_path}")
