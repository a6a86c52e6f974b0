"""Which run a file belongs to, and what runs are called."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from ..redaction import without_credentials

_QUERY = re.compile(r"(?is)^(https?://[^?#]*).*")
STARTING = ".steptime-starting"
"""Until training begins, the recorder writes `runs/a/…` to `runs/.steptime-starting/a/…`."""
_PROFILE = re.compile(r"(^|/)plugins/profile/[^/]+$")
_RECORDER = re.compile(r"(^|/)steptime$")
_SPLIT = re.compile(r"(^|/)(train|validation|eval)$")
_HELD_OUT = re.compile(r"/(validation|eval)$")


def without_query(file: str) -> str:
    """A web address' query is no part of its file's name, and may be a signature."""
    return _QUERY.sub(r"\1", file)


def run_directory(file: str) -> str:
    """Returns the run directory of a log or trace, without the subdirectories that tools add."""
    directory = posixpath.dirname(without_query(file)).replace(f"/{STARTING}/", "/")
    for pattern in (_PROFILE, _RECORDER, _SPLIT):
        directory = pattern.sub("", directory)
    return directory


def profile_folder(file: str) -> str:
    """Returns a profile's folder as the recorder's log names it: `plugins/profile/NAME`."""
    return "/".join(file.split("/")[-4:-1])


def run_of_checkpoint(path: str, runs: Container[str]) -> str:
    """The nearest run above a checkpoint, or else its own directory."""
    directory = posixpath.dirname(path)
    while directory not in runs and directory != posixpath.dirname(directory):
        directory = posixpath.dirname(directory)
    return directory if directory in runs else run_directory(path)


def resolve_hosts(captures: Sequence[tuple[str, str]]) -> list[str]:
    """Returns the host of each (run, host).

    If a run names just one host, it fills in the blanks.
    """
    named: dict[str, set[str]] = defaultdict(set)
    for run, host in captures:
        named[run] |= {host} - {""}
    return [host or (min(named[run]) if len(named[run]) == 1 else "") for run, host in captures]


def is_evaluation(file: str) -> bool:
    """Whether an event file's steps are those of training, but its times those of evaluation."""
    return _HELD_OUT.search(posixpath.dirname(file)) is not None


def host_in_name(file: str) -> str:
    """The host that the framework put into the name of an event file or a profile."""
    directory, name = posixpath.split(without_query(file))
    if found := re.search(r"tfevents\.\d+\.([^.]+)", name):
        return found[1]
    return name.partition(".")[0] if _PROFILE.search(directory) or ".pt.trace." in name else ""


def task_of(devices: Iterable[str]) -> str | None:
    """Returns the cluster worker that traced a step, if the trace's devices name exactly one."""
    found = (re.match(r"/job:(\w+)/(?:replica:\d+/)?task:(\d+)", device) for device in devices)
    tasks = {
        f"{task[1]}:{task[2]}" for task in found if task and task[1] not in ("localhost", "ps")
    }
    return tasks.pop() if len(tasks) == 1 else None


def is_cluster_device(name: str) -> bool:
    """Whether a device's name identifies its machine, no matter which host traced it."""
    return name.startswith("/job:") and not name.startswith("/job:localhost")


def short_names(directories: Iterable[str]) -> dict[str, str]:
    """Returns a run name for each directory: its path without the common prefix."""
    split = {directory: without_credentials(directory).split("/") for directory in directories}
    shared = posixpath.commonprefix(list(split.values()))
    keep = min((min(len(shared), len(parts) - 1) for parts in split.values()), default=0)
    return {directory: "/".join(parts[keep:]) or "/" for directory, parts in split.items()}
