"""The memory that this process has and may take, and its container's limits."""

from __future__ import annotations

import os
import re
import sys

from .guard import guarded

CGROUP = "/sys/fs/cgroup"


def cgroup(*names: str) -> list[int]:
    """The numbers in these files of the container's control group; none if there is no limit."""
    with guarded(OSError, ValueError):
        words = []
        for name in names:
            with open(os.path.join(CGROUP, name)) as file:
                words += file.read().split()
        return [number for number in map(int, words) if number > 0]
    return []


def _field(path: str, name: str) -> int | None:
    """A number of bytes in a file of names and numbers."""
    with guarded(OSError), open(path) as file:
        found = re.search(rf"(?m)^{name}:?\s+(\d+)( kB)?", file.read())
        return int(found[1]) << (10 if found[2] else 0) if found else None
    return None


def _container_bytes() -> list[int]:
    return cgroup("memory.max") + cgroup("memory/memory.limit_in_bytes")


def total_bytes() -> int | None:
    """The machine's memory, or the container's limit if that is lower."""
    limits = _container_bytes()
    with guarded(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)


def available_bytes() -> int | None:
    """What the machine or the container has left before the kernel kills a process."""
    left = [_field("/proc/meminfo", "MemAvailable")]
    for limit in _container_bytes()[:1]:
        stats = (os.path.join(CGROUP, name) for name in ("memory.stat", "memory/memory.stat"))
        names = ("anon", "shmem", "total_rss")
        used = sum(_field(path, name) or 0 for path in stats for name in names)
        left.append(max(limit - used, 0))
    return min((one for one in left if one is not None), default=None)


def free_bytes() -> int | None:
    """The same, within this process's own limits."""
    left = [available_bytes()]
    with guarded(ImportError):
        import resource

        for kind, name in ((resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")):
            limit, used = resource.getrlimit(kind)[0], _field("/proc/self/status", name)
            left += [max(limit - used, 0)] if used and limit != resource.RLIM_INFINITY else []
    return min((one for one in left if one is not None), default=None)


def rss_bytes(with_files: bool = True) -> int | None:
    """Resident memory, where the system has /proc or the user has loaded psutil."""
    with guarded(OSError), open("/proc/self/statm", "rb") as statm:
        resident, of_files = map(int, statm.read().split()[1:3])
        return (resident if with_files else resident - of_files) * os.sysconf("SC_PAGE_SIZE")
    psutil = sys.modules.get("psutil")
    return (
        int(psutil.Process().memory_info().rss) if hasattr(psutil, "Process") and psutil else None
    )


def children_bytes() -> int:
    """The memory of the main thread's child processes, with their part of what they share."""
    with guarded(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:
        return sum(_field(f"/proc/{pid}/smaps_rollup", "Pss") or 0 for pid in file.read().split())
    return 0
