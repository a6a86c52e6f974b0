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
_RANK_VARIABLES = ("HOROVOD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_IMPORTED = os.urandom(6).hex()  # a container gives every process the same pid


def describe() -> Record:
    return {
        "pid": os.getpid(),
        "uid": f"{_IMPORTED}-{os.getpid()}",
        "host": socket.gethostname(),
        "python": "{}.{}.{}".format(*sys.version_info),
        "task": task(),
        "directory": frames.FIRST_DIRECTORY,
        "cores": _cores(),
        "memory_bytes": _memory_bytes(),
    }


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _memory_bytes() -> int | None:
    """The machine's memory, or the container's limit if that is lower."""
    limits = []
    with guarded(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with guarded(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as limit:
            limits.append(int(limit.read()))
    return min(limits, default=None)


def claim_outermost() -> None:
    os.environ.setdefault(OUTERMOST_VARIABLE, str(os.getpid()))


def is_outermost() -> bool:
    """Whether this is the first Python process that the `record` command led to."""
    return os.environ.get(OUTERMOST_VARIABLE) == str(os.getpid())


def recorded_parent() -> int | None:
    pid = os.environ.get(PARENT_VARIABLE, "")
    return int(pid) if pid.isdigit() and int(pid) != os.getpid() else None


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
