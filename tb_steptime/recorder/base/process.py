"""Facts about this process."""

from __future__ import annotations

import os
import socket
import sys

from . import active, frames
from .guard import guarded
from .model import Record
from .settings import COMMAND_VARIABLE

PARENT_VARIABLE = "TB_STEPTIME_PARENT"  # the pid of the nearest recorded ancestor
OUTERMOST_VARIABLE = "TB_STEPTIME_OUTERMOST"
_PARENTS_TASK_VARIABLE = "TB_STEPTIME_PARENTS_TASK"
_RANK_VARIABLES = ("HOROVOD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
CGROUP = "/sys/fs/cgroup"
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


def schedulable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _cores() -> int | None:
    """The cores that the process may run on, or the container's quota if that is lower."""
    cores = schedulable_cores()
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


def rss_bytes(with_files: bool = True) -> int | None:
    """Resident memory, where the system has /proc or the user has loaded psutil."""
    with guarded(OSError), open("/proc/self/statm", "rb") as statm:
        resident, of_files = map(int, statm.read().split()[1:3])
        return (resident if with_files else resident - of_files) * os.sysconf("SC_PAGE_SIZE")
    psutil = sys.modules.get("psutil")
    return (
        int(psutil.Process().memory_info().rss) if hasattr(psutil, "Process") and psutil else None
    )
