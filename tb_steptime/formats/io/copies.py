"""Finding event files that are copies of another in the same run, so that they count once."""

from __future__ import annotations

import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import BinaryIO, cast

from ...model.runs import run_directory
from .content import GZIP
from .files import File, open_binary

_HEAD = 64  # holds the time of the first event, to the microsecond
_LONG_HEAD = 4096
_CHUNK = 1 << 20
_UNREADABLE = (OSError, EOFError, zlib.error)


def find_copies(event_files: Iterable[File]) -> dict[File, File]:
    """Maps each copy to the file to read. A copy of a growing log is a prefix of the original."""
    by_run: dict[str, list[File]] = defaultdict(list)
    for file in event_files:
        by_run[run_directory(file.path)].append(file)
    alike: dict[tuple[str, bytes], list[File]] = defaultdict(list)
    for run, files in by_run.items():
        for file in files if len(files) > 1 else ():
            alike[run, _head(file)].append(file)
    copies: dict[File, File] = {}
    for files in (files for group in alike.values() for files in _apart(group)):
        # Of two equal files, the one with the longer name is taken for the copy.
        for file in sorted(files, key=lambda file: (len(file.path), file.path), reverse=True):
            others = (other for other in files if other != file and other not in copies)
            if original := next((other for other in others if _begins(other, file)), None):
                copies[file] = original
    return copies


def _apart(files: list[File]) -> Iterable[list[File]]:
    """Splits files by as much as all of them have, so that few pairs are left to compare."""
    heads = {file: _head(file, _LONG_HEAD) for file in files} if len(files) > 2 else {}
    shortest, groups = min(map(len, heads.values()), default=0), defaultdict(list)
    for file in files:
        groups[heads.get(file, b"")[:shortest]].append(file)
    return groups.values()


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    with open_binary(path) as stream:
        is_packed = stream.read(len(GZIP)) == GZIP
        stream.seek(0)
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_packed else stream


@lru_cache(maxsize=4096)
def _head(file: File, size: int = _HEAD) -> bytes:
    try:
        with _opened(file.path) as stream:
            return stream.read(size)
    except _UNREADABLE:  # the file's reader will report the error
        return file.path.encode()


@lru_cache(maxsize=4096)
def _begins(file: File, prefix: File) -> bool:
    """Whether a file begins with the whole content of another."""
    try:
        with _opened(file.path) as whole, _opened(prefix.path) as part:
            while chunk := part.read(_CHUNK):
                if whole.read(len(chunk)) != chunk:
                    return False
    except _UNREADABLE:
        return False
    return True
