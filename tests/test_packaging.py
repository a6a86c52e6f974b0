"""What users install works outside the checkout, frontend included."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, interpreter

pytestmark = pytest.mark.long
SERVE = """
import json, sys, urllib.request
from tensorboard import program
board = program.TensorBoard()
flags = "--host 127.0.0.1 --port 0 --load_fast false".split()
board.configure(["tensorboard", "--logdir", sys.argv[1], *flags])
base = board.launch() + "data/"
assert "polars" not in sys.modules, "the plugin delays TensorBoard's start"
get = lambda route: urllib.request.urlopen(base + route).read()
tab = json.loads(get("plugins_listing"))["steptime"]
print(tab["tab_name"], b"render" in get("plugin/steptime/index.js"))
"""


def run(*command, cwd, **options):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist of a fresh clone, with no Node to be found."""
    home = tmp_path_factory.mktemp("build")
    run("git", "clone", "-q", ROOT, "clone", cwd=home)
    run(sys.executable, "-m", "build", "--sdist", "-o", home, "clone", cwd=home)
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", next(home.glob("*.tar.gz"))]
    run(*pip, cwd=home, env=os.environ | {"PATH": str(home)})
    return next(home.glob("*.whl"))


def test_the_wheel_holds_the_frontend(wheel):
    assert {"tb_steptime/static/index.js", "tb_steptime/static/report.js"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )


def test_installed_from_git_it_serves_the_tab(tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "-q", f"git+file://{ROOT}", cwd=tmp_path)
    assert (
        run("env/bin/python", "-c", SERVE, ROOT / "demo_logs", cwd=tmp_path) == "Step Time True\n"
    )
    assert "Layers" in run(
        "env/bin/tb-steptime", "report", ROOT / "demo_logs/healthy", cwd=tmp_path
    )


def test_on_python_37_the_wheel_gives_the_recorder_and_spares_tensorboard(wheel, tmp_path):
    python = interpreter("tf1")
    run(python, "-m", "pip", "install", "-q", "--no-index", "--target", "site", wheel, cwd=tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    script = (
        "import tb_steptime\n"
        "from tb_steptime.plugin.loader import StepTimeLoader\n"
        "with tb_steptime.record('logs'), tb_steptime.step(): print(StepTimeLoader().load(None))"
    )
    assert run(python, "-c", script, cwd=tmp_path, env=environment) == "None\n"
    assert list(tmp_path.glob("logs/steptime/events.*"))
    report = [python, "-m", "tb_steptime", "report", "logs"]
    done = subprocess.run(report, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "Python 3.10" in done.stderr) == (2, True)
