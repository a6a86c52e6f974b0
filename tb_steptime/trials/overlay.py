"""Gives a trial a private view of the whole file system, in which writes go to scratch space.

It also gets its own processes, shared memory and network. This needs Linux 5.13, and permission to
make namespaces, which most containers withhold.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import socket
import stat
import struct
from contextlib import suppress
from pathlib import Path

from .kernel import call

_MOUNTS, _HOSTNAME, _IPC, _USERS, _PIDS, _NETWORK = (1 << bit for bit in (17, 26, 27, 28, 29, 30))
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SIOCSIFFLAGS, _UP_AND_RUNNING = 0x8914, 0x49
_DEVICES = ("/dev", "/sys", "/proc")
_ALL_USERS = ["0", "0", "4294967295"]
_SMALL = 1 << 20


def enter(has_network: bool) -> None:
    """Moves to new namespaces. The next child is the first process in them."""
    user, group = os.geteuid(), os.getegid()
    own = _MOUNTS | _IPC | _PIDS | (0 if has_network else _NETWORK | _HOSTNAME)
    try:
        call("unshare", own)
    except PermissionError:  # anyone may, inside a user namespace
        call("unshare", own | _USERS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    if not has_network:  # ranks still reach each other
        socket.sethostname("localhost")
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))


def build(scratch: Path, shared: Path, needed: list[str]) -> None:
    """Makes the view this process's root. Only `shared` is the same directory inside and outside.

    Raises OSError unless the `needed` directories can be written.
    """
    here, view = os.getcwd(), _View(scratch, needed)
    view.add(Path("/"))
    call("mount", str(shared), str(view.inside(shared)), None, _BIND, None)
    call("mount", "proc", str(view.inside(Path("/proc"))), "proc", 0, None)
    memory = scratch / "memory"
    memory.mkdir()
    call("mount", "tmpfs", str(memory), "tmpfs", 0, None)
    view.overlay(Path("/dev/shm"), memory)
    os.chroot(view.root)
    os.chdir(here)


def written(scratch: Path, path: str) -> Path:
    """Where a file or directory that the trial wrote at `path` really is."""
    return scratch / "upper" / os.path.realpath(path).lstrip("/")


class _View:
    def __init__(self, scratch: Path, needed: list[str]) -> None:
        self._scratch, self.root = scratch, scratch / "root"
        self._needed = [Path(each).resolve() for each in needed if os.path.isdir(each)]
        self._is_privileged = Path("/proc/self/uid_map").read_text().split() == _ALL_USERS
        lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
        points = (re.sub(rb"\\(\d{3})", _unescaped, line.split()[4]) for line in lines)
        self._above_mounts = {up for each in points for up in Path(os.fsdecode(each)).parents}
        # The kernel can't copy up another user's directory on the way to one of ours.
        for path in self._needed:
            written(scratch, str(path)).mkdir(parents=True, exist_ok=True)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def add(self, path: Path) -> None:
        """An overlay hides the mounts beneath it, so a directory that has any is rebuilt."""
        target, status = self.inside(path), path.lstat()
        if stat.S_ISLNK(status.st_mode):
            target.symlink_to(os.readlink(path))
        elif stat.S_ISREG(status.st_mode) and status.st_size < _SMALL:
            shutil.copy2(path, target)
        elif stat.S_ISREG(status.st_mode):
            target.touch()
            self._read_only(path)
        elif stat.S_ISDIR(status.st_mode) and path != self._scratch:
            target.mkdir()
            if str(path) in _DEVICES:
                call("mount", str(path), str(target), None, _BIND | _RECURSIVE, None)
            elif path in self._above_mounts:
                for child in path.iterdir():
                    with suppress(PermissionError, FileNotFoundError):
                        self.add(child)
            else:
                self._overlay_or_protect(path)

    def _overlay_or_protect(self, path: Path) -> None:
        try:
            self.overlay(path, self._scratch)
        except OSError as error:
            if self._needed[0].is_relative_to(path):
                raise OSError(f"no overlay on {path}: {error.strerror}") from error
            self._read_only(path)

    def overlay(self, path: Path, store: Path) -> None:
        layers = {name: store / name / path.relative_to("/") for name in ("upper", "work")}
        for layer in layers.values():
            layer.mkdir(parents=True, exist_ok=True)
        layers["upper"].chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU)
        # A path may hold commas and colons, and a descriptor's name doesn't.
        opened = {
            name: os.open(each, os.O_PATH) for name, each in {**layers, "lower": path}.items()
        }
        options = [f"{name}dir=/proc/self/fd/{number}" for name, number in opened.items()]
        options.append("redirect_dir=on" if self._is_privileged else "userxattr")
        try:
            call("mount", "overlay", str(self.inside(path)), "overlay", 0, ",".join(options))
        finally:
            for number in opened.values():
                os.close(number)

    def _read_only(self, path: Path) -> None:
        target, attributes = str(self.inside(path)), struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        call("mount", str(path), target, None, _BIND | _RECURSIVE, None)
        try:
            call("syscall", _MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, attributes, 32)
        except OSError as error:  # no caller may pass over this one, as the mount is writable
            raise RuntimeError(f"cannot protect {path}: {error.strerror}") from error


def _unescaped(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)])
