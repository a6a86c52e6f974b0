"""Zip and tar archives, read as if they were directories: `logs.zip/run/timeline_1.json`.

Members are unpacked into the cache under hashed names, so no name or link in an archive can reach
outside it. fsspec's `zip://` and `tar://` would unpack a member again for each range that is read,
and unpack a whole tar before its size could be checked.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, BinaryIO, NamedTuple

import msgspec

from ...errors import InputError, StepTimeError
from .cache import Cache
from .names import escaped
from .reading import Limits

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))(?=/|$)", re.IGNORECASE)
_BULK = re.compile(r"\.(data-\d+-of-\d+|h5|hdf5|keras|pt|pth|safetensors|npy|npz)$")
"""Weights and datasets. Only their sizes and first bytes are ever needed."""
_HEAD = 1 << 16
_CHUNK = 1 << 20


class Member(NamedTuple):
    name: str
    size: int
    modified: int


_Entry = tuple[str, int, int | None, Callable[[], IO[bytes] | None]]
"""An entry's name, size, precise modification time (if any), and a function that opens it."""


def splits(path: str) -> Iterator[tuple[str, str]]:
    """Yields each way to split a path into an archive and a path inside that archive."""
    return ((path[: found.end()], path[found.end() + 1 :]) for found in _SUFFIX.finditer(path))


class Archive(NamedTuple):
    path: str
    size: int
    modified: int
    opener: Callable[[str], BinaryIO]

    def members(self, limits: Limits) -> list[Member]:
        """Lists the regular files that are not hidden. Unpacks the archive unless it is cached."""
        cache = Cache()
        if index := cache.get(self._key("")):
            return msgspec.msgpack.decode(index, type=list[Member])
        return self._unpack(cache, limits)

    def open(self, name: str) -> BinaryIO:
        cache = Cache()
        unpacked = cache.directory / self._key(name)
        if not unpacked.exists():  # pruned since it was listed
            self._unpack(cache, None)
        with suppress(OSError):
            os.utime(unpacked)
        return unpacked.open("rb")

    def _key(self, name: str) -> str:
        identity = f"{self.path}\0{self.size}\0{self.modified}\0{name}".encode()
        return hashlib.blake2b(identity, digest_size=16).hexdigest() + ".member"

    def _unpack(self, cache: Cache, limits: Limits | None) -> list[Member]:
        cache.prune(always=True)
        members: dict[str, Member] = {}
        unpacked = 0
        with self.opener(self.path) as stream:
            try:
                for given, size, modified, open_entry in _entries(stream):
                    unpacked += size + 512  # an empty member costs something too
                    if limits:
                        limits.check_ratio(self.path, unpacked, self.size)
                    name = escaped(posixpath.normpath("/" + given.replace("\\", "/")).lstrip("/"))
                    if name and not re.search(r"(^|/)(\.|__MACOSX/)", name):
                        cache.put_file(self._key(name), self._content(name, open_entry))
                        members[name] = Member(name, size, modified or self.modified)
            except StepTimeError:
                raise
            except Exception as error:  # each decompressor has its own exception types
                raise InputError(self.path, f"cannot be unpacked: {error}") from None
        cache.put(self._key(""), msgspec.msgpack.encode(list(members.values())))
        return list(members.values())

    def _content(self, name: str, open_entry: Callable[[], IO[bytes] | None]) -> Iterator[bytes]:
        try:
            stream = open_entry()
            while stream and (chunk := stream.read(_HEAD if _BULK.search(name) else _CHUNK)):
                yield chunk
                if _BULK.search(name):
                    break
        except Exception as error:
            raise InputError(self.path, f"cannot be unpacked: {name}: {error}") from None


def _entries(stream: BinaryIO) -> Iterator[_Entry]:
    """Lists an archive's files.

    Modification times in whole seconds are left out, since they would give a wrong bound on a
    save's duration.
    """
    import tarfile
    import zipfile
    from functools import partial

    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    if is_zip:
        with zipfile.ZipFile(stream) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, None, partial(zipped.open, info)
        return
    try:
        tar = tarfile.open(fileobj=stream)  # noqa: SIM115
    except tarfile.ReadError:
        raise ValueError("it is neither a zip nor a tar archive") from None
    with tar:
        for entry in tar:
            if entry.isfile():
                modified = round(entry.mtime * 1e9) if 0 < entry.mtime < 4e9 else 0
                precise = modified if entry.mtime % 1 else None
                yield entry.name, entry.size, precise, partial(tar.extractfile, entry)
