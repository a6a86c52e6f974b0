"""What tests need from outside: interpreters, programs and other people's traces."""

import os
import subprocess
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("STEPTIME_SHARED", ROOT.parent / "shared"))
WORKLOADS = ROOT / "tests/workloads/scripts"
CORPUS = ROOT / "tests/corpus"

os.environ["NO_GCE_CHECK"] = "true"  # TensorFlow would look for a cloud host


def missing(what):
    """Fails in CI; elsewhere skips, loudly."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}", pytrace=False)
    _skip(what)


def _skip(what):
    warnings.warn(f"NOT TESTED: {what} is missing", stacklevel=2)
    pytest.skip(f"{what} is missing", allow_module_level=True)


def interpreter(stack):
    """The Python of a stack in tests/requirements/. tb-steptime is not installed in it."""
    python = ROOT / ".venvs" / stack / "bin" / "python"
    if not (python.parent.parent / "ready").exists():
        missing(f"the {stack} environment (make .venvs/{stack}/ready)")
    return str(python)


def run(*command, cwd, **options):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def every(results):
    """`all`, but an empty list proves nothing."""
    results = list(results)
    return bool(results) and False not in map(bool, results)


def shared(path):
    """A path in the public corpus, which lies beside the checkout and is not ours to ship."""
    if not SHARED.exists():  # it cannot be installed, so CI needs it only if it names one
        (missing if "STEPTIME_SHARED" in os.environ else _skip)(f"the corpus at {SHARED}")
    return SHARED / path
