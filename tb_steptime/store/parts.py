"""Indexing one source into a part. A pure function, so that any executor can run it."""

from __future__ import annotations

import hashlib
import io
from itertools import chain

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct, field

from ..errors import InputError
from ..formats import registry
from ..formats.io.content import GZIP
from ..formats.io.files import open_binary
from ..formats.io.reading import Limits, Reading, Source
from ..model.identity import Fingerprint
from ..model.intervals import depths
from ..model.log import Log
from ..model.memo import for_ops
from ..model.records import Steps, select
from ..model.roles import Role
from ..model.saves import SaveNote
from ..model.trace import Counter, Lane, Op, Origin, Trace
from .accounting import Account, Window, account, fingerprint_of
from .blocks import coarsen
from .totals import add_up

_COUNTER_POINTS = 400


class CaptureInfo(Struct):
    """Times are on the capture's own clock."""

    origin: Origin
    form: str
    fingerprint: Fingerprint
    first: int
    last: int
    spans: int
    windows: list[Window]
    counters: list[Counter]


class Part(Struct):
    """The indexed contents of a source. Op, lane and window numbers are local to the part."""

    source: Source
    captures: list[CaptureInfo] = field(default_factory=list)
    lanes: list[tuple[str, Lane]] = field(default_factory=list)
    """Each with its host."""
    ops_key: str = ""
    """The cache key of the list of ops. Parts with the same ops share one stored list."""
    totals: bytes = b""
    blocks: bytes = b""
    steps: bytes = b""
    """The recorder's steps, as a table. They are removed from `log.records`."""
    log: Log = field(default_factory=Log)
    saves: list[SaveNote] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    ending: str | None = None
    resume: int | None = None
    tail: bytes = b""
    """The bytes just before `resume`. If they are unchanged, the file has only grown."""
    file_size: int = 0
    file_modified: int = 0


class Indexed(Struct):
    part: Part
    ops: bytes = b""
    spans: bytes = b""
    changes: bytes = b""


def index(source: Source, limits: Limits) -> Indexed:
    reading = Reading(source, limits)
    builder = _Builder(Part(source))
    try:
        with registry.captures(reading) as captures:
            for capture in captures:
                trace, form = capture.trace(), capture.form
                del capture  # frees the parsed file
                if len(trace.op):
                    builder.add(trace, form)
            resume, tail = _resume_point(reading)
    except InputError as error:
        return Indexed(Part(source, error=error.cause))
    part = builder.part
    part.log, part.saves, part.warnings = reading.log, reading.saves, reading.warnings
    if batches := select(part.log.records, Steps):
        part.steps = to_parquet(_step_table(batches))
        part.log.records = [one for one in part.log.records if not isinstance(one, Steps)]
    part.ending, part.resume, part.tail = reading.ending, resume, tail
    return builder.finish()


def _step_table(batches: list[Steps]) -> pl.DataFrame:
    def column(name: str) -> pl.Series:
        values = list(chain.from_iterable(getattr(batch, name) for batch in batches))
        return pl.Series(
            name, values, pl.String if name in ("kind", "name") else pl.Int64, strict=False
        )

    table = pl.DataFrame(list(map(column, Steps.__struct_fields__)))
    return table.drop_nulls(pl.selectors.exclude("wait_ns", "wait_end"))


def tail_of(path: str, offset: int) -> bytes:
    with open_binary(path) as stream:
        stream.seek(max(offset - 32, 0))
        return stream.read(min(offset, 32))


def _resume_point(reading: Reading) -> tuple[int | None, bytes]:
    path = reading.source.path
    if reading.resume is None or tail_of(path, len(GZIP)) == GZIP:
        return None, b""
    return reading.resume, tail_of(path, reading.resume)


class _Builder:
    def __init__(self, part: Part) -> None:
        self.part = part
        self._ops: list[Op] = []
        self._numbers: dict[Op, int] = {}
        self._lanes: dict[tuple[str, Lane], int] = {}
        self._windows = 0
        self._spans: list[pl.DataFrame] = []
        self._totals: list[pl.DataFrame] = []
        self._blocks: list[pl.DataFrame] = []
        self._changes: list[pl.DataFrame] = []
        self._rows = 0

    def add(self, trace: Trace, form: str) -> None:
        fingerprint = fingerprint_of(trace, form == "xplane")
        first, last = int(trace.start.min()), int(trace.end.max())
        accounts = account(trace)
        if not len(trace.op):
            return
        first = min(first, accounts.windows[0].mark.start)
        last = max(last, accounts.windows[-1].mark.end)
        counters = [_thinned(counter) for counter in trace.counters]
        self.part.captures.append(
            CaptureInfo(
                trace.origin,
                form,
                fingerprint,
                first,
                last,
                len(trace.op),
                accounts.windows,
                counters,
            )
        )
        ops = self._numbered(trace.ops)
        self._add_spans(trace, accounts, ops)
        self._totals.append(add_up(trace, accounts, ops, self._windows))
        if trace.changes is not None:
            window = (accounts.changes + self._windows).astype(np.uint32)
            columns = {**trace.changes._asdict(), "op": ops[trace.changes.op], "window": window}
            self._changes.append(pl.DataFrame(columns))
        self._windows += len(accounts.windows)

    def _add_spans(self, trace: Trace, accounts: Account, ops: np.ndarray) -> None:
        host = trace.origin.host
        lanes = [self._lanes.setdefault((host, lane), len(self._lanes)) for lane in trace.lanes]
        shown = accounts.role != Role.REPEAT
        depth = np.zeros(len(shown), dtype=np.uint16)
        nesting = depths(trace.lane[shown], trace.start[shown], trace.end[shown])
        depth[shown] = np.minimum(nesting, 1000)
        queued = np.full(len(shown), -1, dtype=np.int64)  # from a kernel's launch to its start
        kernels, launched = np.array(list(trace.launches.items()), np.int64).reshape(-1, 2).T
        queued[kernels] = np.maximum(trace.start[kernels] - launched, 0)
        spans = pl.DataFrame(
            {
                "window": (accounts.window + self._windows).astype(np.uint32),
                "lane": np.array(lanes, dtype=np.uint32)[trace.lane],
                "op": ops[trace.op],
                "role": accounts.role.astype(np.uint8),
                "depth": depth,
                "start": trace.start,
                "duration": trace.duration,
                "bytes": trace.bytes,
                "queued": queued,
            }
        )
        self._spans.append(spans)
        self._blocks.append(coarsen(spans.with_row_index("row", self._rows)))
        self._rows += len(spans)

    def _numbered(self, ops: list[Op]) -> np.ndarray:
        """The part's number for each op. Most captures have the ops of the first."""
        distinct, numbers = for_ops(ops, _distinct, lambda: _distinct(ops))
        self._ops = self._ops or list(distinct)
        if distinct == self._ops[: len(distinct)]:
            return numbers
        known = self._numbers = self._numbers or {op: at for at, op in enumerate(self._ops)}
        own = np.array([known.setdefault(op, len(known)) for op in distinct], np.uint32)
        self._ops += [
            op for op, at in zip(distinct, own.tolist(), strict=True) if at >= len(self._ops)
        ]
        return own.take(numbers)

    def finish(self) -> Indexed:
        part = self.part
        if not part.captures:
            return Indexed(part)
        ops, part.ops_key, rank = for_ops(self._ops, _stored, lambda: _stored(self._ops))

        def table(frames: list[pl.DataFrame]) -> pl.DataFrame:
            frame = pl.concat(frames)
            return frame.with_columns(op=rank.gather(frame["op"]))

        part.lanes = list(self._lanes)
        part.totals = to_parquet(table(self._totals))
        part.blocks = to_parquet(table(self._blocks))
        changes = to_parquet(table(self._changes)) if self._changes else b""
        return Indexed(part, ops, to_parquet(table(self._spans)), changes)


def _distinct(ops: list[Op]) -> tuple[list[Op], np.ndarray]:
    known: dict[Op, int] = {}
    numbers = np.array([known.setdefault(op, len(known)) for op in ops], np.uint32)
    return list(known), numbers


def _stored(ops: list[Op]) -> tuple[bytes, str, pl.Series]:
    """The ops as the cache holds them, their key, and each one's place among them.

    They are in a canonical order, so that every step of one model has the same list.
    """
    encoded = [msgspec.msgpack.encode(op) for op in ops]
    order = sorted(range(len(encoded)), key=encoded.__getitem__)
    data = msgspec.msgpack.encode([msgspec.Raw(encoded[index]) for index in order])
    key = hashlib.blake2b(data, digest_size=16).hexdigest()
    return data, key, pl.Series(np.argsort(order).astype(np.uint32))


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()


def _thinned(counter: Counter) -> Counter:
    """Downsamples a counter, keeping the peak of each group of points."""
    order = np.argsort(counter.time, kind="stable")
    if len(order) > _COUNTER_POINTS:
        size, longer = divmod(len(order), _COUNTER_POINTS)
        levels, split = np.array(counter.bytes)[order], longer * (size + 1)
        peaks = [
            first + np.arange(0, len(part), width) + part.reshape(-1, width).argmax(axis=1)
            for first, part, width in ((0, levels[:split], size + 1), (split, levels[split:], size))
        ]
        order = order[np.concatenate(peaks)]
    kept = order.tolist()
    return Counter(counter.name, [counter.time[i] for i in kept], [counter.bytes[i] for i in kept])
