"""Opening and listing files: local ones, URLs, and members of archives."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from ...errors import InputError
from ...model.runs import STARTING
from ...redaction import without_credentials
from . import archives, remote
from .names import escaped, on_disk


class File(NamedTuple):
    path: str
    size: int
    modified: int
    """Nanoseconds since the epoch."""


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    """Normalises a path: absolute, with forward slashes."""
    if is_url(path):
        return escaped(path.rstrip("/"))
    return escaped(os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/"))


def shown(path: str) -> str:
    """A path as the user would type it: relative, if it is below the working directory."""
    return without_credentials(path) if is_url(path) else path.removeprefix(absolute(".") + "/")


def open_binary(path: str) -> BinaryIO:
    """A seekable stream. A remote one fetches only the ranges that are read."""
    if (found := archive_at(path)) and found[1]:
        return found[0].open(found[1])
    if not is_url(path):
        return open(on_disk(path), "rb")
    stream: BinaryIO = remote.ask(path, lambda fs: fs.open(path, "rb", block_size=1 << 18))
    return stream


def archive_at(path: str) -> tuple[archives.Archive, str] | None:
    """The archive that `path` names or points into, and the path inside that archive."""
    for outer, inner in archives.splits(path):
        with suppress(OSError, InputError):
            if file := look_up(outer):
                return archives.Archive(*file, open_binary), inner
    return None


def look_up(path: str) -> File | None:
    """The file at `path`, or None for a directory."""
    if is_url(path):
        return remote.ask(path, lambda fs: _remote_file(path, fs, fs.info(path)))
    if "\0" in path:
        raise InputError(path, "is not a valid path")
    status = os.stat(on_disk(path))
    if stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(path, "is a pipe or a device; save it to a file first")
    return File(path, status.st_size, status.st_mtime_ns)


def walk(root: str, on_error: Callable[[str, OSError], None]) -> Iterator[File]:
    """Yields every non-hidden file below a directory. Follows links, as TensorBoard does."""
    if is_url(root):
        yield from remote.ask(root, lambda fs: _remote_files(root, fs))
        return
    seen = set()
    for directory, folders, names in os.walk(
        on_disk(root),
        onerror=lambda error: on_error(absolute(error.filename), error),
        followlinks=True,
    ):
        if (real := os.path.realpath(directory)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." or name == STARTING)
        for name in sorted(name for name in names if name[0] != "."):
            with suppress(OSError, InputError):  # gone since the listing, a dangling link, a socket
                if file := look_up(absolute(os.path.join(directory, name))):
                    yield file


def matching(pattern: str) -> list[str]:
    if is_url(pattern):
        return remote.ask(
            pattern, lambda fs: [remote.url_of(pattern, fs, name) for name in fs.glob(pattern)]
        )
    import glob

    return [absolute(path) for path in glob.glob(on_disk(pattern), recursive=True)]


def _remote_files(root: str, system: Any) -> list[File]:
    found = system.find(root, detail=True).items()
    urls = ((remote.url_of(root, system, name), info) for name, info in found)
    visible = (
        _remote_file(url, system, info) for url, info in urls if "/." not in url.removeprefix(root)
    )
    return list(filter(None, visible))


def _remote_file(url: str, system: Any, info: dict[str, Any]) -> File | None:
    if info["type"] == "directory":
        return None
    return File(url, info["size"], remote.modified(system, info["name"]))
