"""The memory that this process has and may take, and its container's limits."""

from __future__ import annotations

import os
import re
import sys
from typing import Iterator

from .guard import guarded

CGROUP = "/sys/fs/cgroup"
_ROOM = 512 << 20
_KINDS = []
if sys.platform == "linux":
    import resource

    _KINDS = [(resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")]

_lifted: dict[int, int] = {}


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


def _own_limits() -> Iterator[tuple[int, int, int, int]]:
    """Each limit's kind, soft and hard value, and use."""
    for kind, name in _KINDS:
        soft, hard = resource.getrlimit(kind)
        if soft != resource.RLIM_INFINITY:
            yield kind, soft, hard, _field("/proc/self/status", name) or 0


def free_bytes() -> int | None:
    """The same, within the limits that this process had while the script ran."""
    left = [max(_lifted.get(kind, soft) - used, 0) for kind, soft, _, used in _own_limits()]
    return min((one for one in (*left, available_bytes()) if one is not None), default=None)


def make_room() -> None:
    """Raises soft limits a little, for what is left to do once the script has crashed."""
    for kind, soft, hard, _ in _own_limits():
        _lifted.setdefault(kind, soft)
        resource.setrlimit(kind, (min(soft + _ROOM, hard) if hard >= 0 else soft + _ROOM, hard))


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
