"""Installs tb-steptime beside a TensorFlow, as a user would."""

import functools
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT, interpreter, run

SCRIPTS = Path(__file__).parent / "scripts"
OLD_PYTHON = ["tf1", "tf2.4"]
NEW_PYTHON = ["tf2.10", "tf2.15", "tf2.18", "tf2"]
STACKS = OLD_PYTHON + NEW_PYTHON


@dataclass(frozen=True)
class Installation:
    python: Path
    command: Path
    before: frozenset
    after: frozenset
    """The lines of `pip freeze`."""

    @functools.cached_property
    def logs(self):
        """Of a `fit` with a slow input, recorded by the installed command."""
        home = self.python.parent.parent
        script = [self.python, SCRIPTS / "fit.py"]
        run(self.command, "record", "--logdir", "logs", "--", *script, cwd=home)
        return home / "logs"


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
        before = frozenset(pip("freeze", "--all").splitlines())
        pip("install", "-q", "--no-compile", self._wheel)
        after = frozenset(pip("freeze", "--all").splitlines())
        return Installation(home / "bin/python", home / "bin/tb-steptime", before, after)
