"""JAX's and TensorFlow's profilers: who stops them, on which devices, and what they print."""

from types import SimpleNamespace

import pytest

from tb_steptime.recorder.adapters import jax
from tb_steptime.recorder.base import active, frames
from tests.builders import report
from tests.frameworks.trials import SCRIPTS
from tests.recorder.harness import recorded


def run(logs, stack, loop, **env):
    script = SCRIPTS / "xla_profilers.py"
    options = () if "stand_in" in loop else ("--trace-every", "3")
    return recorded(logs / "run", stack, script, loop, logs / "own", options=options, env=env)


def check_stops(printed):
    """The training thread stops a trace, once the device is idle. Only an overdue one is cut."""
    assert printed["ordinary"] == [["synchronize", True], ["stop", True]]
    assert printed["paused"] == []
    assert printed["overdue"] == [["synchronize", False], ["stop", False]]


@pytest.mark.long
def test_jax_on_a_gpu(tmp_path):
    printed = run(tmp_path, "torch", "jax_on_a_stand_in_gpu").printed
    check_stops(printed)
    assert printed["waits"] > 0 and report(tmp_path / "run")["device_peak_bytes"] == 5000


@pytest.mark.long
def test_no_backend_is_started_for_a_script_that_only_imports_jax(tmp_path):
    done = run(tmp_path, "torch", "jax_only_imported")
    assert (done.printed["backends"], len(done.log.steps("train"))) == ([], 20)


@pytest.mark.long
@pytest.mark.parametrize("env", [{}, {"JAX_ENABLE_PGLE": "1"}], ids=["in a block", "throughout"])
def test_profile_guided_compilation_gets_the_profiler(tmp_path, env):
    assert len(run(tmp_path, "torch", "jax_guided", **env).log.steps("train")) == 12
    assert any("PGLE" in hint["text"] for hint in report(tmp_path / "run")["hints"])


@pytest.mark.long
def test_tensorflow_on_a_gpu_and_its_messages(tmp_path):
    done = run(tmp_path, "tf2", "tensorflow_on_stand_in_gpus", TF_CPP_MIN_LOG_LEVEL="0")
    check_stops(done.printed)
    assert done.printed["used"] == ["CPU:2"]
    ours, _, theirs = done.process.stderr.partition("the user's own profile")
    assert "Profiler session" not in ours and "tb-steptime-" not in ours
    assert "Profiler session started" in theirs
    assert "from another thread" in ours and "from a child" in ours + theirs


@pytest.mark.parametrize(
    ("version", "is_old"),
    [("0.4.38", True), ("0.9.0.1", True), ("0.9.1", False), ("0.10.0", False)],
)
def test_a_jax_that_is_too_old_is_named(monkeypatch, version, is_old):
    monkeypatch.setattr(active, "gaps", [])
    monkeypatch.setattr(active, "say", lambda text: None)
    monkeypatch.setattr(jax.compiles.HOOKS, "blown", False)
    jax._check_version(SimpleNamespace(__version__=version))
    assert ["needs 0.9.1 or later" in text for _, text in active.gaps] == [True] * is_old


def test_a_librarys_path_on_windows_is_matched_with_slashes():
    assert frames.source(r"C:\env\Lib\site-packages\jax\_src\api.py").file == "jax/_src/api.py"
