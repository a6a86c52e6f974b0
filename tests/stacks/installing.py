"""Installs tb-steptime beside a TensorFlow, as a user would."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT, interpreter, run

OLD_PYTHON = ["tf1", "tf2.4"]
NEW_PYTHON = ["tf2.10", "tf2.15", "tf2.18", "tf2"]
STACKS = OLD_PYTHON + NEW_PYTHON


class Installation(NamedTuple):
    python: Path
    command: Path
    before: set
    after: set
    """The lines of `pip freeze`."""


class Installations:
    def __init__(self, wheel):
        self._wheel = wheel
        self.of = functools.cache(self._install)

    def __enter__(self):
        self._home = Path(tempfile.mkdtemp(prefix="installed-", dir=ROOT / ".venvs"))
        return self

    def __exit__(self, *error):
        shutil.rmtree(self._home)

    def _install(self, stack):
        """Into a copy made of hard links, which is safe since pip only ever replaces files."""
        home = self._home / stack
        original = Path(interpreter(stack)).parent.parent
        shutil.copytree(original, home, symlinks=True, copy_function=os.link)
        pip = functools.partial(run, home / "bin/python", "-m", "pip", cwd=home)
        before = set(pip("freeze", "--all").splitlines())
        pip("install", "-q", self._wheel)
        after = set(pip("freeze", "--all").splitlines())
        return Installation(home / "bin/python", home / "bin/tb-steptime", before, after)
