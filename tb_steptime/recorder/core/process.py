"""Facts about this process."""

from __future__ import annotations

import os
import socket
import sys

from . import active, frames
from .event_file import Record
from .guard import guarded
from .settings import COMMAND_VARIABLE

PARENT_VARIABLE = "TB_STEPTIME_PARENT"  # the pid of the nearest recorded ancestor
OUTERMOST_VARIABLE = "TB_STEPTIME_OUTERMOST"
_PARENTS_TASK_VARIABLE = "TB_STEPTIME_PARENTS_TASK"
_RANK_VARIABLES = ("HOROVOD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
CGROUP = "/sys/fs/cgroup"
_IMPORTED = os.urandom(6).hex()  # a container gives every process the same pid


def describe() -> Record:
    return {
        "pid": os.getpid(),
        "uid": f"{_IMPORTED}-{os.getpid()}",
        "pid_namespace": _pid_namespace(),
        "command": _pid_in(COMMAND_VARIABLE),
        "host": socket.gethostname(),
        "python": "{}.{}.{}".format(*sys.version_info),
        "task": task(),
        "directory": frames.FIRST_DIRECTORY,
        "cores": _cores(),
        "memory_bytes": _memory_bytes(),
    }


def _pid_namespace() -> str | None:
    with guarded(OSError):
        return os.readlink("/proc/self/ns/pid")
    return None


def _pid_in(variable: str) -> int | None:
    pid = os.environ.get(variable, "")
    return int(pid) if pid.isdigit() else None


def _cgroup(*names: str) -> list[int]:
    """The numbers in these files of the container's control group; none if there is no limit."""
    with guarded(OSError, ValueError):
        words = []
        for name in names:
            with open(os.path.join(CGROUP, name)) as file:
                words += file.read().split()
        return [number for number in map(int, words) if number > 0]
    return []


def _cores() -> int | None:
    """The cores that the process may run on, or the container's quota if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup("cpu.max") or _cgroup("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, max(quota[0] // quota[1], 1)) if cores and len(quota) == 2 else cores


def _memory_bytes() -> int | None:
    """The machine's memory, or the container's limit if that is lower."""
    limits = _cgroup("memory.max") + _cgroup("memory/memory.limit_in_bytes")
    with guarded(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)


def claim_outermost() -> None:
    os.environ.setdefault(OUTERMOST_VARIABLE, str(os.getpid()))


def is_outermost() -> bool:
    """Whether this is the first Python process that the `record` command led to."""
    return os.environ.get(OUTERMOST_VARIABLE) == str(os.getpid())


def recorded_parent() -> int | None:
    pid = _pid_in(PARENT_VARIABLE)
    return None if pid == os.getpid() else pid


def become_parent() -> None:
    os.environ.update({PARENT_VARIABLE: str(os.getpid()), _PARENTS_TASK_VARIABLE: task() or ""})


def is_new_rank() -> bool:
    """Whether a launcher gave this process a rank. A rank's own workers only inherit one."""
    return task() not in (None, os.environ.get(_PARENTS_TASK_VARIABLE))


def is_command() -> bool:
    """Whether this is the process that `record` replaced itself with, and not a descendant."""
    return os.environ.get(COMMAND_VARIABLE) == str(os.getpid())


def task() -> str | None:
    """This process's place in a cluster, as "worker:1"."""
    for rank in filter(None, (adapter.rank() for adapter in active.adapters)):
        return rank
    for variable in _RANK_VARIABLES:
        if os.environ.get(variable, "").isdigit():
            return f"worker:{os.environ[variable]}"
    return None


def rss_bytes() -> int | None:
    """Resident memory, where the system has /proc or the user has loaded psutil."""
    with guarded(OSError), open("/proc/self/statm", "rb") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    psutil = sys.modules.get("psutil")
    return (
        int(psutil.Process().memory_info().rss) if hasattr(psutil, "Process") and psutil else None
    )
