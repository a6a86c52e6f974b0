"""What tests need from outside: interpreters, programs and the optional corpus of real traces."""

import os
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("STEPTIME_SHARED", ROOT.parent / "shared"))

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
    """The Python of a training stack, "tf1" or "tf2". tb-steptime is not installed in it."""
    python = ROOT / ".venvs" / stack / "bin" / "python"
    if not (python.parent.parent / "ready").exists():
        missing(f"the {stack} environment (make .venvs/{stack}/ready)")
    return str(python)


def shared(path):
    """A file or folder of the corpus that lies beside the checkout."""
    if not SHARED.exists():  # it cannot be installed, so its absence fails nothing
        _skip(f"the corpus at {SHARED}")
    return SHARED / path
