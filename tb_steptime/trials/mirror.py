"""Where there are no namespaces: a trial runs in a copy of the current directory, and Landlock
refuses any write outside of the scratch space.
"""

from __future__ import annotations

import itertools
import os
import shutil
import struct
from pathlib import Path

from . import kernel

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_WITH_TRUNCATE, _WITH_PORTS = 3, 4  # versions of Landlock, from Linux 6.2 and 6.7
_WRITE_FILE, _WRITES, _CONNECT = 0x4002, 0x7FF2, 2  # with truncating; and all making and removing
_RANKS_PORTS = range(12_000, 61_000)
_SMALL, _MANY = 1 << 20, 2000


def check(has_network: bool, needed: list[str]) -> None:
    """Raises OSError if this kernel's Landlock can't refuse all that it must."""
    if any("/dev/shm" in each + os.path.realpath(each) for each in needed):
        raise OSError("Landlock would have to leave your files in /dev/shm open")
    version = kernel.call("syscall", _CREATE, None, 0, 1)
    if version < (_WITH_TRUNCATE if has_network else _WITH_PORTS):
        raise OSError(f"Landlock is too old (version {version})")


def written(scratch: Path, path: str) -> Path:
    """The place in the copy of a path below the current directory."""
    return scratch / "copy" / os.path.relpath(os.path.realpath(path))


def copy(source: Path, target: Path, edited: list[Path], scratch: Path) -> None:
    """Large files and crowded directories become links, through which nothing can be written."""
    target.mkdir()
    for child in source.iterdir():
        is_edited = any(each.is_relative_to(child) for each in edited)
        if child.is_symlink() or not os.access(child, os.R_OK):
            (target / child.name).symlink_to(child.resolve())
        elif child.is_dir() and not scratch.is_relative_to(child) and (is_edited or _is_few(child)):
            copy(child, target / child.name, edited, scratch)
        elif child.is_file() and (is_edited or child.stat().st_size < _SMALL):
            shutil.copy2(child, target / child.name)
        else:
            (target / child.name).symlink_to(child)


def _is_few(directory: Path) -> bool:
    return next(itertools.islice(directory.rglob("*"), _MANY, None), None) is None


def confine(scratch: Path, has_network: bool) -> None:
    """Holds for this process and all that it starts. Shared memory needs `/dev/shm`."""
    handled = struct.pack("2Q", _WRITES, 0 if has_network else _CONNECT)
    rules = kernel.call("syscall", _CREATE, handled, 8 if has_network else 16, 0)
    allowed = {
        str(scratch): _WRITES,
        "/dev/shm": _WRITES,
        "/dev": _WRITE_FILE,
        "/proc": _WRITE_FILE,
    }
    for path, access in allowed.items():
        beneath = struct.pack("=Qi", access, os.open(path, os.O_PATH))
        kernel.call("syscall", _ADD_RULE, rules, 1, beneath, 0)
    for port in () if has_network else _RANKS_PORTS:
        kernel.call("syscall", _ADD_RULE, rules, 2, struct.pack("2Q", _CONNECT, port), 0)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.call("syscall", _RESTRICT, rules, 0)
