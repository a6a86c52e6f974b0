"""Expands the user's inputs (files, directories, globs) into the files that we can read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct, field

from ...errors import InputError, os_cause
from ...model.clocks import natural
from . import checkpoints, files, starting
from .content import as_text, peek
from .copies import find_copies
from .files import File
from .reading import Limits
from .signatures import recognise

_TRACE_NAME = re.compile(r"(timeline|trace).*\.json(\.gz)?$|\.xplane\.pb$|tfevents", re.IGNORECASE)
_NEVER = re.compile(r"\.(png|jpe?g|gif|npy|npz|py|pyc|so|wav|mp4|parquet|pt|pth|safetensors)$")
_CHECKPOINT = "checkpoint"
FORMATS_READ = "Chrome trace JSON, an event file, an XPlane, RunMetadata or StepStats"


class Listing(Struct):
    readable: dict[File, str] = field(default_factory=dict)
    """Maps each file to its format, in order of name."""
    checkpoint_files: list[File] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    copies: dict[str, str] = field(default_factory=dict)
    """Maps each event file that was skipped as a copy to the path of its original."""


class Lister:
    """Caches each file's format, so that listing the file again costs only a `stat`."""

    def __init__(self, limits: Limits = Limits()) -> None:  # noqa: B008 (it is frozen)
        self._limits = limits
        self._known: dict[str, tuple[File, str | None]] = {}

    def list(self, inputs: Iterable[str]) -> Listing:
        listing = Listing()
        found: dict[File, bool] = {}  # the value: whether the user named the file directly
        for given in inputs:
            try:
                for file, named in self._expand(files.absolute(given), listing):
                    found[file] = named or found.get(file, False)
            except OSError as error:
                listing.errors.append(InputError(files.absolute(given), os_cause(error)))
            except InputError as error:
                listing.errors.append(error)
        for file in sorted(found, key=lambda file: natural(file.path)):
            try:
                kind = self._kind(file, found[file])
            except InputError as error:
                listing.errors.append(error)
                continue
            if kind == _CHECKPOINT:
                listing.checkpoint_files.append(file)
            elif kind:
                listing.readable[file] = kind
        logs = (file for file, kind in listing.readable.items() if kind == "event_file")
        for copy, original in find_copies(logs).items():
            del listing.readable[copy]
            listing.copies[copy.path] = original.path
        return listing

    def _expand(self, path: str, listing: Listing) -> Iterable[tuple[File, bool]]:
        def unreadable(directory: str, error: OSError) -> None:
            listing.errors.append(InputError(directory, os_cause(error)))

        if found := files.archive_at(path):
            archive, inner = found
            inside = [
                (File(f"{archive.path}/{name}", size, modified), name == inner)
                for name, size, modified in archive.members(self._limits)
                if not inner or f"{name}/".startswith(f"{inner}/") or fnmatchcase(name, inner)
            ]
            if inner and not inside:
                raise InputError(path, "is not in the archive")
            return inside
        folders = [] if files.is_url(path) else starting.folders_for(path)
        early = [(file, False) for folder in folders for file in files.walk(folder, unreadable)]
        try:
            file = files.look_up(path)
        except FileNotFoundError:
            if early:
                return early
            if not re.search(r"[*?\[]", path):
                raise
            if not (matches := files.matching(path)):
                raise InputError(path, "matches no file") from None
            return [(file, False) for match in matches for file, _ in self._expand(match, listing)]
        if file:
            return [(file, True)]
        return [*early, *((file, False) for file in files.walk(path, unreadable))]

    def _kind(self, file: File, named: bool) -> str | None:
        seen, kind = self._known.get(file.path, (None, None))
        if seen == file or (seen and kind == "event_file" and seen.size < file.size):
            return kind
        name = posixpath.basename(file.path)
        expected = named or _TRACE_NAME.search(name) is not None
        try:
            kind = _identify(file, named, expected)
        except OSError as error:
            if expected:
                raise InputError(file.path, os_cause(error)) from None
            return None
        self._known[file.path] = file, kind
        return kind


def _identify(file: File, named: bool, expected: bool) -> str | None:
    if not file.size:
        # A writer that has only just started leaves an empty event file.
        if named or (expected and "tfevents" not in file.path):
            raise InputError(file.path, "is empty")
        return None
    if checkpoints.may_be_part(file.path) and checkpoints.is_checkpoint(file):
        return _CHECKPOINT
    if not expected and _NEVER.search(file.path):
        return None
    kind = recognise(file, named)
    if kind or not expected:
        return kind
    # A file that is named like a trace counts as a broken trace, unless it is valid JSON.
    if not named and recognise(file, expected=True):
        return None if _is_json(file) else "chrome"
    raise InputError(file.path, f"is not a trace ({FORMATS_READ})")


def _is_json(file: File) -> bool:
    with files.open_binary(file.path) as stream:
        try:
            msgspec.json.decode(as_text(peek(stream, 1 << 24)), type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return False
    return True


def about_copy(copy: str, original: str) -> str:
    return f"{copy}: is a copy of {original}, so it counts once"


def holds_logs(file: File) -> bool:
    """Whether a file is, or may be, a trace, a log, a checkpoint or an archive of them."""
    try:
        if checkpoints.may_be_part(file.path) and checkpoints.is_checkpoint(file):
            return True
        return bool(files.archive_at(file.path) or recognise(file, expected=False))
    except OSError:  # an unreadable file cannot be ruled out
        return True
