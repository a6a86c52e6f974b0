"""Keeps a copy of the log on disk while its directory still belongs to the script.

A script may insist that its log directory is new or empty, so nothing can be written there during
start-up. But a job that hangs then is killed, and needs its log most. So `runs/a/steptime` is
written to `runs/.steptime-starting/a/steptime`, where the reader looks too.
"""

from __future__ import annotations

import os

from ..base.guard import guarded
from .log_file import LogFile

FOLDER = ".steptime-starting"


class StartingLog:
    def __init__(self, logdir: str, folder: str) -> None:
        self._logdir, self._folder = logdir, folder
        self._above = logdir  # the directory that holds `FOLDER`
        self._file: LogFile | None = None
        self._written = 0

    def update(self, host: str, parts: list[list[bytes]]) -> None:
        """Makes the file hold these lists of events, which only ever grow in number."""
        with guarded(OSError):  # a directory that the user has not named may be read-only
            if self._file is None or not self._file.is_intact():
                # If the script is deleting the directory that we were in, we must not return to it.
                self._file, self._written = LogFile(self._further_up(), host), 0
                with open(os.path.join(self._above, FOLDER, ".gitignore"), "w") as ignored:
                    ignored.write("*\n")  # a script may refuse to train in an unclean checkout
            self._file.append([event for part in parts[self._written :] for event in part])
            self._written = len(parts)

    def _further_up(self) -> str:
        """Moves to the next directory above that the script cannot take for new or empty."""
        while self._above != os.path.dirname(self._above):
            self._above = os.path.dirname(self._above)
            with guarded(OSError), os.scandir(self._above) as entries:
                if next(entries, None):
                    break
        return os.path.join(self._above, FOLDER, os.path.relpath(self._folder, self._above))

    def remove(self) -> None:
        file, self._file = self._file, None
        top, self._above = os.path.join(self._above, FOLDER), self._logdir
        if file is None:
            return
        with guarded(OSError):  # it is gone already, or another process's log is still there
            os.remove(file.path)
            folder = os.path.dirname(file.path)
            while folder != top:
                os.rmdir(folder)
                folder = os.path.dirname(folder)
            if os.listdir(top) == [".gitignore"]:
                os.remove(os.path.join(top, ".gitignore"))
            os.rmdir(top)
