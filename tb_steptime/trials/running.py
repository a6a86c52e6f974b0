"""Runs one version of the user's command as a trial, and reads what it saw."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..errors import StepTimeError
from ..formats.io.cache import Cache
from ..formats.io.reading import Limits
from ..model import records
from ..model.saves import Save
from ..runs import read_runs
from ..store.run import Run
from . import mirror, overlay
from .candidates import Version
from .sandbox import UNAVAILABLE, Kind, Request

_START = f"import sys; sys.path[0] = sys.argv.pop(1); import {__package__}.sandbox as s; s.main()"
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_TRACKING_URI": "sqlite:///{scratch}/out/mlflow.db",
}
_OFFLINE = {"HF_HUB_OFFLINE": "1", "NO_GCE_CHECK": "true", "NCCL_SOCKET_IFNAME": "lo"}
_ERROR = re.compile(r"^(?:\[\w+\]:)? *[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_BLOCKED = re.compile(r"Permission denied|Read-only file|resource busy|cross-device|too large for")
_NO_NETWORK = re.compile(r"unreachable|name resolution|Connection\w* ?Error|offline|resolve host")


class Seen(msgspec.Struct, frozen=True):
    """What one training process's `Witness` noted. Numeric keys are counts of updates."""

    rank: str | None
    updates: int
    is_whole: bool
    """Whether the script came to its end."""
    end: int
    seconds: float
    """From the command's start, without the imports and the witness's own work."""
    times: dict[int, float]
    rows: dict[str, list[float]]
    """The hash of each row that was trained on, by where it was seen."""
    losses: dict[int, float]
    weights: dict[int, list[list[float]]]
    results: dict[str, list[float]]
    evaluated: list[int]
    peak_bytes: int
    idle_ns: int = 0
    """How long it used no CPU between its last step and its end."""


class Trial(NamedTuple):
    ranks: list[Seen]
    saves: list[tuple[str, int]]
    """For each save: its file's name without numbers, and its step."""
    files: dict[str, int]
    """The size of each file that the saves left."""
    wall: float


class Failed(Exception):
    """The command did not train to the trial's end. The message is a clause about "it"."""


class TimeIsUp(Exception):
    pass


class Runner:
    """Everything that it writes is in one temporary directory, which `close` removes."""

    def __init__(self, command: list[str], seconds: float, needed: list[str], has_network: bool):
        self._command, self._has_network = command, has_network
        self._needed = [os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir(), *needed]
        self._deadline = time.monotonic() + seconds
        self._home = tempfile.TemporaryDirectory(prefix="tb-steptime-trials-")
        self.kinds: list[Kind] = ["overlay", "mirror"]
        """The sandboxes that are not known to be unavailable, the better one first."""
        self._obstacles: list[str] = []

    def close(self) -> None:
        self._home.cleanup()

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def trial(self, version: Version, updates: int, patience: float = float("inf")) -> Trial:
        start = time.monotonic()
        with self._ran(version, updates, ["--budget", "0"], patience) as (scratch, ranks, run):
            end = max(one.end for one in ranks)
            saves = [one for one in run.saves if one.kind == "save" and (one.start or 0) < end]
            files = dict(self._files(scratch, saves))
        names = (re.sub(r"[\d.]*\d", "#", os.path.basename(one.path or "")) for one in saves)
        steps = [(name, one.step or 0) for name, one in zip(names, saves, strict=True)]
        saved = max(((one.start or 0) + (one.duration or 0) for one in saves), default=0)
        ranks = [without_idle_end(one, saved) for one in ranks]
        return Trial(ranks, steps, files, time.monotonic() - start)

    def record(self, version: Version, updates: int) -> Run:
        """A recording with traces, for the diagnosis. It can be read until `close`."""
        with self._ran(version, updates, [], float("inf")) as (_, _, run):
            return run

    @contextmanager
    def _ran(
        self, version: Version, updates: int, options: list[str], patience: float
    ) -> Iterator[tuple[Path, list[Seen], Run]]:
        while self.kinds:
            with tempfile.TemporaryDirectory(dir=self._home.name) as folder:
                scratch = Path(folder).resolve()
                sources = {path: data.decode("latin-1") for path, data in version.sources.items()}
                command = [*self._command, *chain(*version.arguments.values())]
                facts = sources, self._needed, updates, options, self._has_network
                request = Request(self.kinds[0], str(scratch), command, *facts)
                status = self._wait(request, version.environment, patience)
                if (scratch / UNAVAILABLE).exists():
                    self._obstacles.append((scratch / UNAVAILABLE).read_text())
                    del self.kinds[0]
                    continue
                ranks = self._seen(scratch, status)
                logs = shutil.move(scratch / "out/logs", tempfile.mkdtemp(dir=self._home.name))
                runs, _ = read_runs([str(logs)], None, Limits(), cache=Cache(self._home.name))
                run = max(runs, key=lambda run: len(run.main_steps))
                _check_ran(version, run)
                yield scratch, ranks, run
                return
        raise StepTimeError(
            "nothing was run, because this system can't keep a trial from changing your files. It "
            f"needs namespaces with overlays, or else Landlock ({'; '.join(self._obstacles)}). "
            "In Docker, `--privileged` allows the first."
        )

    def _wait(self, request: Request, variables: dict[str, str], patience: float) -> int | None:
        """Returns the command's exit status, or None if all its ranks have reached the limit."""
        scratch, give_up = Path(request.scratch), time.monotonic() + patience
        (out := scratch / "out").mkdir()
        (scratch / "request").write_text(json.dumps(request))
        environment = {"PYTHONHASHSEED": "0", **os.environ, **variables}
        environment |= {name: text.format(scratch=scratch) for name, text in _TRACKERS_OFF.items()}
        environment |= {} if self._has_network else _OFFLINE
        package = Path(__file__).resolve().parents[2]
        with (scratch / "output").open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, package, scratch / "request"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        try:
            while not _has_stopped(out):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(0.05)
                if self.left <= 0:
                    raise TimeIsUp
                if time.monotonic() > give_up:
                    raise Failed("it hung, or took several times as long as the original")
            return None
        finally:
            process.terminate()
            process.wait()

    def _seen(self, scratch: Path, status: int | None) -> list[Seen]:
        files = sorted((scratch / "out").glob("*.json"), key=lambda file: int(file.stem))
        if status:
            raise Failed(self._why(scratch, status))
        if not files:
            raise Failed("it made no training step that the recorder knows")
        ranks = (json.loads(file.read_bytes()) for file in files)  # it may hold NaN
        found = [msgspec.convert(each, Seen, str_keys=True) for each in ranks]
        return sorted(found, key=lambda one: one.rank or "")

    def _why(self, scratch: Path, status: int) -> str:
        with (scratch / "output").open("rb") as output:
            output.seek(max(output.seek(0, os.SEEK_END) - 30_000, 0))
            text = output.read().decode(errors="replace").replace(f"{scratch}/copy/", "")
        errors = [line for line in _ERROR.findall(text) if "ChildFailedError" not in line]
        last = (errors or text.strip().splitlines() or ["no output"])[-1].strip()[:300]
        why = f"it ended with status {status} ({last})"
        is_blocked = _BLOCKED.search(text[-3000:])
        is_cut_off = _NO_NETWORK.search(last) or (is_blocked and ".connect(" in text[-3000:])
        if is_cut_off and not self._has_network:
            return f"{why}. A trial has no network, unless you pass --allow-network"
        if is_blocked and self.kinds[0] == "mirror":
            return (
                f"{why}. It was stopped before a write that would have changed your files. Without "
                "namespaces, a trial can write only below the current directory, and not to a "
                "large file that is already there"
            )
        if is_blocked:
            return f"{why}. It was stopped before a write that could not go to scratch space"
        return why

    def _files(self, scratch: Path, saves: list[Save]) -> Iterator[tuple[str, int]]:
        written = (overlay if self.kinds[0] == "overlay" else mirror).written
        for path in {one.path for one in saves if one.path}:
            place = written(scratch, path.replace(f"{scratch}/copy/", ""))
            for file in [place, *place.rglob("*")] if place.exists() else ():
                if file.is_file():
                    yield str(Path(path, file.relative_to(place))), file.stat().st_size


def without_idle_end(seen: Seen, saved: int) -> Seen:
    """Leaves out a wait after the last step and the last save, which ended at `saved`.

    `tf.data` may then wait for seconds for its tuning thread to wake, which no edit has caused.
    """
    idle = min(seen.idle_ns, max(seen.end - saved, 0))
    return msgspec.structs.replace(seen, seconds=seen.seconds - idle / 1e9)


def _check_ran(version: Version, run: Run) -> None:
    """In a mirror, an installed project still imports its files from where they really are."""
    ran = {each for source in run.records(records.Source) for each in source.hashes.values()}
    for path, data in version.originals.items():
        if hashlib.sha256(data).hexdigest() in ran and data != version.sources[path]:
            raise Failed(f"it didn't use the trial's edited copy of {path}")


def _has_stopped(out: Path) -> bool:
    """Whether each process that trains has written what it saw, and one waits to be killed."""
    names = set(os.listdir(out))
    began = [name.removesuffix(".began") for name in names if name.endswith(".began")]
    is_waiting = any(f"{pid}.stopped" in names for pid in began)
    return is_waiting and all(f"{pid}.json" in names for pid in began)
