"""Reaching files: local ones directly, and URLs through fsspec."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from ...errors import InputError


class File(NamedTuple):
    path: str
    size: int
    modified: int
    """Nanoseconds since the epoch."""


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    """One spelling for a path, with forward slashes."""
    if is_url(path):
        return path.rstrip("/")
    return os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")


def shown(path: str) -> str:
    """A path as the user would type it here."""
    return path.removeprefix(absolute(".") + "/")


def open_binary(path: str) -> BinaryIO:
    """A seekable stream. A remote one fetches only the ranges that are read."""
    if not is_url(path):
        return open(path, "rb")
    stream: BinaryIO = _remote(path, lambda fs: fs.open(path, "rb", block_size=1 << 18))
    return stream


def look_up(path: str) -> File | None:
    """The file at `path`, or None for a directory."""
    if is_url(path):
        info = _remote(path, lambda fs: fs.info(path))
        return None if info["type"] == "directory" else _remote_file(path, info)
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(path, "is a pipe or a device; save it to a file first")
    return File(path, status.st_size, status.st_mtime_ns)


def walk(root: str, on_error: Callable[[str, OSError], None]) -> Iterator[File]:
    """Every file below a directory but hidden ones. Follows links, as TensorBoard does."""
    if is_url(root):
        found = _remote(root, lambda fs: fs.find(root, detail=True))
        yield from (_remote_file(_with_scheme(root, name), info) for name, info in found.items())
        return
    pending, seen = [root], set()
    while pending:
        directory = pending.pop()
        try:
            if (real := os.path.realpath(directory)) in seen:
                continue
            seen.add(real)
            with os.scandir(directory) as entries:
                visible = sorted(entry.name for entry in entries if not entry.name.startswith("."))
        except OSError as error:
            on_error(directory, error)
            continue
        for name in reversed(visible):
            path = posixpath.join(directory, name)
            try:
                file = look_up(path)
            except (OSError, InputError):  # gone since the listing, a dangling link, a socket
                continue
            if file is None:
                pending.append(path)
            else:
                yield file


def matching(pattern: str) -> list[str]:
    if is_url(pattern):
        return [
            _with_scheme(pattern, name) for name in _remote(pattern, lambda fs: fs.glob(pattern))
        ]
    import glob

    return [absolute(path) for path in glob.glob(pattern, recursive=True)]


def _remote(url: str, action: Callable[[Any], Any]) -> Any:
    import fsspec

    try:
        return action(fsspec.core.url_to_fs(url, use_listings_cache=False)[0])
    except OSError:
        raise
    except Exception as error:  # a missing driver, or one of each driver's own errors
        raise OSError(str(error)) from error


def _with_scheme(url: str, name: str) -> str:
    return name if is_url(name) else f"{url.partition('://')[0]}://{name}"


def _remote_file(path: str, info: dict[str, Any]) -> File:
    time = next((info[key] for key in ("mtime", "LastModified", "last_modified") if key in info), 0)
    seconds = time.timestamp() if hasattr(time, "timestamp") else time
    return File(path, info["size"], int(seconds * 1e9) if isinstance(seconds, int | float) else 0)
