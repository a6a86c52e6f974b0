"""Bringing the parts of a run's files up to date, from the cache or by reading what is new."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import replace

from ..errors import InputError, os_cause
from ..formats import registry
from ..formats.io.cache import Cache
from ..formats.io.files import File
from ..formats.io.reading import Limits, Source
from ..model.log import Integers
from ..model.trace import Op
from ..workers import Workers, cores
from .parts import Indexed, Part, index, tail_of

_PACKAGE = Path(__file__).parent.parent
_WORTH_PROCESSES = 16 << 20
_WORTH_CACHING = 256 << 10  # small additions to a live log are quicker to read again
_OP_LISTS = 16
_encode_part = msgspec.msgpack.Encoder(enc_hook=Integers.tobytes).encode
_decode_part = msgspec.msgpack.Decoder(Part, dec_hook=lambda kind, data: kind(data)).decode


@cache
def _code_version() -> str:
    """A hash of the package's code, so that no release uses another release's cache."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return hashlib.blake2b(b"".join(map(Path.read_bytes, files)), digest_size=8).hexdigest()


def _key(path: str, start: int) -> str:
    name = f"{_code_version()} {path} {start}".encode(errors="surrogateescape")
    return hashlib.blake2b(name, digest_size=16).hexdigest()


class StoredPart:
    """A part, with its tables loaded when they are first asked for."""

    def __init__(self, part: Part, indexer: Indexer) -> None:
        self.part, self._indexer = part, indexer

    def holding(self, part: Part) -> StoredPart:
        return StoredPart(part, self._indexer)

    @property
    def ops(self) -> list[Op]:
        return self._indexer.ops_of(self.part)

    def totals(self) -> pl.DataFrame:
        return pl.read_parquet(io.BytesIO(self.part.totals))

    @cached_property
    def blocks(self) -> pl.DataFrame:
        return pl.read_parquet(io.BytesIO(self.part.blocks))

    def spans(self) -> pl.DataFrame:
        return pl.read_parquet(io.BytesIO(self._indexer.entry(self.part, "spans")))

    def changes(self) -> pl.DataFrame:
        return pl.read_parquet(io.BytesIO(self._indexer.entry(self.part, "changes")))


def step_tables(parts: Iterable[StoredPart]) -> Iterator[pl.DataFrame]:
    """Reads the step table of each part that has one. The tables are not kept, to save memory."""
    return (pl.read_parquet(io.BytesIO(one.part.steps)) for one in parts if one.part.steps)


class Indexer:
    """Shared by all runs. Without an `executor`, starts local processes for large inputs."""

    def __init__(self, cache: Cache, limits: Limits, executor: Executor | None = None) -> None:
        self.cache, self._limits, self._executor = cache, limits, executor
        self._ops: dict[str, list[Op]] = {}

    def ops_of(self, part: Part) -> list[Op]:
        ops = self._ops.get(part.ops_key)
        return self._note_ops(part, self.entry(part, "ops")) if ops is None else ops

    def _note_ops(self, part: Part, data: bytes) -> list[Op]:
        """Keeps only the latest lists: a graph that grows has a new one for each step."""
        ops = msgspec.msgpack.decode(data, type=list[Op])
        self._ops = dict([*self._ops.items(), (part.ops_key, ops)][-_OP_LISTS:])
        return ops

    def entry(self, part: Part, kind: str) -> bytes:
        """Returns a part's "ops", "spans" or "changes", rebuilt if they are no longer cached."""
        if data := self.cache.get(_entry_name(part, kind)):
            return data
        source = part.source
        if part.resume is not None:  # the file may have grown since
            source = replace(source, end=part.resume, final=False)
        again = index(source, self._limits)
        if again.part.captures != part.captures:
            raise InputError(source.path, again.part.error or "changed while it was being read")
        rebuilt: bytes = getattr(again, kind)
        self.cache.put(_entry_name(part, kind), rebuilt)
        return rebuilt

    def plan(
        self, file: File, form: str, known: list[StoredPart]
    ) -> tuple[list[StoredPart], list[Source]]:
        """Returns the parts of a file that are still valid, and the sources still to be read."""
        known = _unbroken(known)
        if known and _is_current(known[-1].part, file):
            return known, []
        try:
            parts = list(known) if known and _has_only_grown(known[-1].part, file) else []
            while not parts or not _is_current(parts[-1].part, file):
                start = parts[-1].part.resume if parts else 0
                found = None if start is None else self._cached(file, start)
                if found is None or (parts and parts[-1].part.source.start == start):
                    break
                parts.append(StoredPart(found, self))
            if parts and _is_current(parts[-1].part, file):
                return parts, []
            if parts and parts[-1].part.resume == parts[-1].part.source.start:
                parts.pop()  # the part is empty, and the next one replaces it
            start = parts[-1].part.resume or 0 if parts else 0
            return parts, registry.split(file, form, start)
        except OSError as error:
            failed = Part(Source(file.path, form, 0, file.size), error=os_cause(error))
            return [StoredPart(failed, self)], []

    def _cached(self, file: File, start: int) -> Part | None:
        data = self.cache.get(_key(file.path, start) + ".part")
        part = _decode_part(data) if data else None
        unchanged = part and (part.file_size, part.file_modified) == (file.size, file.modified)
        return part if part and (unchanged or _has_only_grown(part, file)) else None

    def read(self, sources: Mapping[Source, File]) -> Iterator[StoredPart]:
        """Indexes sources, yielding parts as they are finished."""
        size = sum(source.end - source.start for source in sources)
        with ExitStack() as stack:
            executor, here = self._executor, [] if self._executor else list(sources)
            if executor is None and len(sources) > 1 and size > _WORTH_PROCESSES:
                executor = stack.enter_context(Workers(min(cores(), len(sources)), is_polite=True))
                # While the workers start, read enough here for the tab's first chart.
                here = [source for source in here[:1] if source.size < _WORTH_PROCESSES]
            finished = self._submit(executor, list(sources)[len(here) :]) if executor else ()
            results: Iterator[Callable[[], Indexed]] = chain(
                (partial(index, source, self._limits) for source in here),
                (future.result for future in finished),
            )
            for result in results:
                indexed = result()
                yield self._keep(indexed, sources[indexed.part.source])
        self.cache.prune()

    def _submit(self, executor: Executor, sources: list[Source]) -> Iterator[Future[Indexed]]:
        # An iterator lets go of its list when it ends, so that results are freed as they are used.
        futures = [executor.submit(index, source, self._limits) for source in sources]
        return as_completed(iter(futures))

    def _keep(self, indexed: Indexed, file: File) -> StoredPart:
        part, source = indexed.part, indexed.part.source
        part.file_size, part.file_modified = file.size, file.modified
        if part.captures:
            self.cache.put(_entry_name(part, "spans"), indexed.spans)
            if indexed.changes:
                self.cache.put(_entry_name(part, "changes"), indexed.changes)
            if part.ops_key not in self._ops:
                self.cache.put(_entry_name(part, "ops"), indexed.ops)
                self._note_ops(part, indexed.ops)
        large = source.end - source.start > _WORTH_CACHING
        # Errors are not cached: a limit can be raised, or a permission granted.
        if not part.error and (part.captures or large or not source.start):
            self.cache.put(_key(source.path, source.start) + ".part", _encode_part(part))
        return StoredPart(part, self)


def _entry_name(part: Part, kind: str) -> str:
    if kind == "ops":
        return f"{part.ops_key}.ops"
    key = _key(part.source.path, part.source.start)
    return f"{key}-{part.file_size}-{part.file_modified}.{kind}"


def _unbroken(parts: list[StoredPart]) -> list[StoredPart]:
    """Returns the parts up to the first gap, which a read that failed midway may have left."""
    offset = 0
    for count, stored in enumerate(parts):
        if stored.part.source.start != offset:
            return parts[:count]
        offset = stored.part.source.end if stored.part.resume is None else stored.part.resume
    return parts


def _is_current(part: Part, file: File) -> bool:
    """Whether a part is the file's last, and the file has not changed since it was read."""
    return part.source.final and (part.file_size, part.file_modified) == (file.size, file.modified)


def _has_only_grown(part: Part, file: File) -> bool:
    if part.resume is None or file.size <= part.file_size:
        return False
    return tail_of(file.path, part.resume) == part.tail
