"""The user's source files, and what they show of where a setting comes from."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..edits.origins import Origin, Outside
from ..edits.script import Refusal, Replacement, Script
from ..formats.io.sources import read_if_unchanged
from ..model import records
from ..store.run import Run
from .facts import options
from .fix import Fix


class Files:
    """The user's source files.

    They are looked up in the run's directory and then in the current directory, in case the project
    has moved. A relative directory, as in the demo, counts from any folder above the logs. For a
    trial, `changed` has those that it has edited so far, by real path.
    """

    def __init__(self, run: Run, changed: Mapping[str, bytes] | None = None) -> None:
        self._changed = changed or {}
        self.doubts: list[Refusal] | None = None if changed is None else []
        process = next(reversed(run.records(records.Process)), records.Process(0))
        # Before the first step, the main process may be a launcher.
        everyone = sorted(run.processes, key=lambda one: one.main)
        told = (one for each in everyone for one in records.select(each.records, records.Source))
        self._hashes = {file: digest for one in told for file, digest in one.hashes.items()}
        self._installed = {one.values.get("package") for one in options(run, "installed")}
        directory, start = process.directory or "", process.started_in or process.directory or ""
        self._homes = [(directory, start)]
        with suppress(OSError):
            if directory and not os.path.isabs(directory):
                above = Path(os.path.abspath(run.logdir)).parents
                self._homes += [(str(one / directory), str(one / start)) for one in above]
            self._homes.append((os.getcwd(), os.getcwd()))
        self.scripts: dict[str, Script] = {}
        self.paths: dict[str, str] = {}
        self.start, self.is_stale = "", False

    def open(self, where: str | None) -> tuple[Script, int]:
        file, _, line = (where or "").rpartition(":")
        if not line.isdecimal() or len(line) > 9:
            raise Refusal("the line is not in the log")
        if file not in self.scripts:
            self.scripts[file] = Script(file, self._read(file), self.doubts)
        return self.scripts[file], int(line)

    def after(self, replacements: list[Replacement]) -> dict[str, tuple[Script, str]]:
        """Returns each changed file and its text after the edits, by path."""
        found = {}
        for file in {one.file for one in replacements}:
            script = self.scripts[file]
            found[self.paths[file]] = (
                script,
                script.after(r for r in replacements if r.file == file),
            )
        return found

    def _read(self, file: str) -> bytes:
        if not file.endswith(".py"):
            raise Refusal(f"{file} is no .py file")
        if not (sha256 := self._hashes.get(file)):
            raise Refusal(f"the log holds no hash of {file} as it ran")
        for directory, start in self._homes:
            path = os.path.abspath(os.path.join(directory, file))
            data = self._changed.get(os.path.realpath(path))
            if data is None or hashlib.sha256(data).hexdigest() != sha256:
                data = read_if_unchanged(path, sha256)
            if data is not None:
                # Git does not patch files through symbolic links.
                self.paths[file], self.start = os.path.realpath(path), os.path.realpath(start)
                return data
        if file.removesuffix(".py").partition("/")[0] in self._installed:
            raise Refusal(f"{file} is in an installed package, which a patch leaves alone")
        self.is_stale = True
        raise Refusal(f"{file} has changed since the run, or is not on this machine")


def from_outside(run: Run, fix: Fix) -> Fix | None:
    """Advice on the flag, variable or key to set, if that is where the edit's value comes from."""
    try:
        list(fix.edit.make(Files(run).open) if fix.edit else ())
    except Outside as outside:
        if outside.origin.is_direct:
            return _setting(run, fix, outside.origin, outside.value)
    except Exception:  # the patch gives the reason
        return None
    return None


def settable(run: Run, origin: Origin) -> Origin:
    """For an argument of a class that Hydra builds, the key that sets it."""
    last = origin.name.rpartition(".")[2]
    for made in options(run, "hydra"):
        if made.values.get("of") == origin.owner and last in str(made.values.get("takes")).split():
            origin = origin._replace(kind="key", name=f"{made.values.get('key')}.{last}")
    return origin


def _setting(run: Run, fix: Fix, origin: Origin, value: str) -> Fix:
    origin = settable(run, origin)
    if origin.kind in ("", "setting"):
        return fix._replace(advice=f"set `{origin.name}` to {value}.", code=None)
    code = f"{origin.name}{' ' if origin.kind == 'flag' else '='}{value}"
    return fix._replace(advice=f"run the script with `{code}`.", code=code)
