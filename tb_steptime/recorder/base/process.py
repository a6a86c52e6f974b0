"""Facts about this process."""

from __future__ import annotations

import os
import socket
import sys

from . import active, frames, limits
from .guard import guarded
from .model import Record
from .settings import COMMAND_VARIABLE

PARENT_VARIABLE = "TB_STEPTIME_PARENT"  # the pid of the nearest recorded ancestor
OUTERMOST_VARIABLE = "TB_STEPTIME_OUTERMOST"
_PARENTS_TASK_VARIABLE = "TB_STEPTIME_PARENTS_TASK"
_RANK_VARIABLES = ("HOROVOD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
_IMPORTED = os.urandom(6).hex()  # a container gives every process the same pid

_replaced: dict[str, str | None] = {}  # what the variables that we have set were before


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
        "memory_bytes": limits.total_bytes(),
    }


def _pid_namespace() -> str | None:
    with guarded(OSError):
        return os.readlink("/proc/self/ns/pid")
    return None


def _pid_in(variable: str) -> int | None:
    pid = os.environ.get(variable, "")
    return int(pid) if pid.isdigit() else None


def schedulable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _cores() -> int | None:
    """The cores that the process may run on, or the container's quota if that is lower."""
    cores = schedulable_cores()
    quota = limits.cgroup("cpu.max") or limits.cgroup(
        "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    return min(cores, max(quota[0] // quota[1], 1)) if cores and len(quota) == 2 else cores


def claim_outermost() -> None:
    os.environ.setdefault(OUTERMOST_VARIABLE, str(os.getpid()))


def is_outermost() -> bool:
    """Whether this is the first Python process that the `record` command led to."""
    return os.environ.get(OUTERMOST_VARIABLE) == str(os.getpid())


def recorded_parent() -> int | None:
    pid = _pid_in(PARENT_VARIABLE)
    return None if pid == os.getpid() else pid


def export(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        _replaced.setdefault(name, os.environ.get(name))
        os.environ[name] = value


def restore_environment() -> None:
    while _replaced:
        name, value = _replaced.popitem()
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def become_parent() -> None:
    export({PARENT_VARIABLE: str(os.getpid()), _PARENTS_TASK_VARIABLE: task() or ""})


def is_new_rank() -> bool:
    """Whether a launcher gave this process a rank. A rank's own workers only inherit one."""
    return task() not in (None, os.environ.get(_PARENTS_TASK_VARIABLE))


def is_one_of_several_ranks() -> bool:
    """A launcher gives a rank even to a job's only process."""
    sizes = {os.environ[name] for name in _SIZES if name in os.environ}
    is_told = any(each.rank() for each in active.frameworks)
    return is_told or (task() is not None and sizes != {"1"})


def is_command() -> bool:
    """Whether this is the process that `record` replaced itself with, and not a descendant."""
    return os.environ.get(COMMAND_VARIABLE) == str(os.getpid())


def task() -> str | None:
    """This process's place in a cluster, as "worker:1"."""
    for rank in filter(None, (each.rank() for each in active.frameworks)):
        return rank
    for variable in _RANK_VARIABLES:
        if os.environ.get(variable, "").isdigit():
            return f"worker:{os.environ[variable]}"
    return None
