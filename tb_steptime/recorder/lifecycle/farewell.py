"""What `record` prints on a terminal when the command ends.

`record` has replaced itself with the command, so this runs in the training process. The summary is
made by the Python that ran `record`, since this Python may be old and lack the libraries.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from ..base import process
from ..base.guard import guarded
from ..base.settings import VARIABLE, Settings

_PATIENCE_S = 4.5


def say(settings: Settings, start_s: float, saw_framework: bool, frameworks: str) -> None:
    if settings.quiet or not process.is_outermost() or not os.isatty(2):
        return
    if _has_new_log(settings.folder, start_s):
        if (process.task() or ":0").endswith(":0"):
            _write(_summary(settings) or f"tb-steptime: recorded. Next: {_report(settings)}\n")
    elif process.is_command():
        why = (
            f"the log could not be written to {settings.folder}"
            if saw_framework
            else f"the script imported none of the frameworks that can be recorded ({frameworks})"
        )
        _write(f"tb-steptime: nothing was recorded, because {why}.\n")


def _has_new_log(folder: str, start_s: float) -> bool:
    with guarded(OSError):
        return any(entry.stat().st_mtime >= start_s for entry in os.scandir(folder))
    return False


def _shown(settings: Settings) -> str:
    below = os.path.join(settings.directory, "")
    return settings.logdir[len(below) :] if settings.logdir.startswith(below) else settings.logdir


def _report(settings: Settings) -> str:
    import shlex

    return f"tb-steptime report {shlex.quote(_shown(settings))}"


def _summary(settings: Settings) -> str | None:
    import subprocess

    if not settings.reader:
        return None
    environment = {k: v for k, v in os.environ.items() if k not in (VARIABLE, "PYTHONHOME")}
    environment["PYTHONPATH"] = settings.reader_path
    # Not `-m`, which would import from the user's directory first.
    program = "import sys; del sys.path[0]; from tb_steptime.cli.summary import main; main()"
    # The script is over, so Ctrl-C here only skips the summary.
    with suppress(OSError, ValueError, subprocess.SubprocessError, KeyboardInterrupt):
        output = subprocess.check_output(
            [settings.reader, "-c", program, _shown(settings)],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=settings.directory,
            env=environment,
            timeout=_PATIENCE_S,
        )
        return output.decode(errors="replace")
    return None


def _write(text: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        with guarded():
            stream.flush()
    with guarded(OSError):
        os.write(2, text.encode(errors="replace"))
