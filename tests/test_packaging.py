"""What users install works outside the checkout, frontend included."""

import sys
import zipfile

import pytest

from tests.support import ROOT, run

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


def test_the_wheel_holds_the_frontend(wheel):
    assert {"tb_steptime/static/index.js", "tb_steptime/static/report.js"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )


def test_the_wheel_is_pure_python(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    assert [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".so")] == []


def test_installed_from_git_into_an_empty_environment_it_serves_the_tab(tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", "-q", "--no-compile", f"git+file://{ROOT}", cwd=tmp_path)
    assert (
        run("env/bin/python", "-c", SERVE, ROOT / "demo_logs", cwd=tmp_path) == "Step Time True\n"
    )
    assert "Layers" in run(
        "env/bin/tb-steptime", "report", ROOT / "demo_logs/healthy", "--full", cwd=tmp_path
    )
