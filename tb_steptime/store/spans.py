"""A run's spans. They stay on disk, and are read by time range in as much detail as is fast."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import polars as pl

from ..model.memory import Changes
from ..model.roles import Role
from ..model.runs import is_cluster_device
from ..model.trace import Lane
from .indexer import StoredPart
from .schemas import SPAN_SCHEMA

EXACT_UP_TO = 300_000
"""A time range with more spans than this is drawn from blocks."""
_HELD = 2_500_000  # spans to keep in memory
_ROW_BITS = 28
_DETAILS = ("bytes", "queued")  # the columns that blocks lack


class Placed(NamedTuple):
    """A part within a run. The series map the part's own numbers to the run's."""

    stored: StoredPart
    ops: pl.Series
    bases: pl.Series | None
    """If the windows ran different models: for each window, where its op numbers start in `ops`."""
    windows: pl.Series
    """Null for the windows of a capture that the run takes from another file."""
    offsets: pl.Series
    """For each window, the offset from the capture's clock to the run's clock."""
    lanes: pl.Series
    extents: list[tuple[int, int]]
    """The start and end of each capture."""

    @property
    def first(self) -> int:
        return min(first for first, _ in self.extents)

    @property
    def last(self) -> int:
        return max(last for _, last in self.extents)

    def numbers_alike(self, other: Placed) -> bool:
        """Whether `translate` gives both the same ops and windows."""
        plain = self.bases is None and other.bases is None
        return plain and self.ops.equals(other.ops) and self.windows.equals(other.windows)

    def translate(self, table: pl.DataFrame) -> pl.DataFrame:
        """Converts one of the part's tables to the run's numbering and clock."""
        op = table["op"] + (0 if self.bases is None else self.bases.gather(table["window"]))
        columns = {
            "op": self.ops.gather(op),
            "window": self.windows.gather(table["window"]),
        }
        if "start" in table.columns:
            columns["start"] = table["start"] + self.offsets.gather(table["window"])
            columns["lane"] = self.lanes.gather(table["lane"])
        table = table.with_columns(**columns)
        return table.drop_nulls("window") if self.windows.null_count() else table


class Spans:
    def __init__(self, parts: list[Placed], lanes: list[Lane]) -> None:
        self._parts, self.lanes = parts, lanes
        self.extents = [extent for part in parts for extent in part.extents]
        self._bounds = [(part.first, part.last) for part in parts]
        sizes = [sum(capture.spans for capture in part.stored.part.captures) for part in parts]
        self._load = lru_cache(maxsize=max(2, _HELD // max(sizes, default=1)))(self._read)

    def only(self, windows: pl.Series) -> Spans:
        """Those of the parts that hold some traced steps."""
        wanted = set(windows)
        return Spans([part for part in self._parts if wanted & set(part.windows)], self.lanes)

    def apart(self, owners: Mapping[int, str]) -> Spans:
        """If the owners of some traced steps would share a lane, names each lane after its own."""
        whose = [{owners[w] for w in part.windows if w in owners} for part in self._parts]
        users: dict[int, set[str]] = defaultdict(set)
        for part, own in zip(self._parts, whose, strict=True):
            for lane in part.lanes if len(own) == 1 else ():
                users[lane] |= set() if is_cluster_device(self.lanes[lane].device) else own
        if all(len(names) < 2 for names in users.values()):
            return self
        lanes: dict[Lane, int] = {}
        parts = []
        for part, own in zip(self._parts, whose, strict=True):
            named = (
                Lane(f"{self.lanes[at].device} [{min(own)}]", self.lanes[at].thread)
                if len(own) == 1 and users[at]
                else self.lanes[at]
                for at in part.lanes
            )
            numbers = [lanes.setdefault(one, len(lanes)) for one in named]
            parts.append(part._replace(lanes=pl.Series(numbers, dtype=pl.UInt32)))
        return Spans(parts, list(lanes))

    def _read(self, index: int) -> pl.DataFrame:
        table = self._parts[index].stored.spans().with_row_index("row")
        return self._place(index, table.with_columns(count=pl.lit(1, pl.UInt32)), *_DETAILS)

    def _place(self, index: int, table: pl.DataFrame, *more: str) -> pl.DataFrame:
        table = table.with_columns(id=table["row"].cast(pl.Int64) + (index << _ROW_BITS))
        return self._parts[index].translate(table).select(*SPAN_SCHEMA, *more)

    @cached_property
    def blocks(self) -> pl.DataFrame:
        """The whole run, coarsely."""
        tables = [self._place(i, part.stored.blocks) for i, part in enumerate(self._parts)]
        return pl.concat([SPAN_SCHEMA.to_frame(), *tables], rechunk=True)

    def exactly(self, start: int, end: int) -> Iterator[pl.DataFrame]:
        """Yields every span that overlaps a time range, duplicates included, one table per part."""
        for index, (first, last) in enumerate(self._bounds):
            if first <= end and last >= start:
                yield _touching(self._load(index), start, end)

    def of_windows(self, windows: pl.Series) -> Iterator[pl.DataFrame]:
        """The spans of some traced steps, a part at a time."""
        wanted = windows.implode()
        for index, part in enumerate(self._parts):
            if part.windows.is_in(wanted).any():
                yield self._load(index).filter(pl.col("window").is_in(wanted))

    def changes(self, window: int) -> Changes:
        """The allocations and releases of a traced step that has some."""
        part = next(one for one in self._parts if window in one.windows)
        table = part.stored.changes()
        table = table.with_columns(pl.col("time") + part.offsets.gather(table["window"]))
        table = part.translate(table).filter(window=window)
        return Changes(*(table[name].cast(pl.Int64).to_numpy() for name in Changes._fields))

    def everything(self) -> pl.DataFrame:
        empty = SPAN_SCHEMA.to_frame().with_columns(**dict.fromkeys(_DETAILS, pl.lit(0, pl.Int64)))
        return pl.concat([empty, *map(self._read, range(len(self._parts)))])

    def visible(self, start: int, end: int) -> tuple[pl.DataFrame, bool]:
        """Returns the spans to draw in a time range, and whether they are exact or blocks."""
        blocks = _touching(self.blocks, start, end)
        if blocks["count"].sum() > EXACT_UP_TO:
            return blocks, False
        tables = [table.select(*SPAN_SCHEMA) for table in self.exactly(start, end)]
        spans = pl.concat([SPAN_SCHEMA.to_frame(), *tables])
        return spans.filter(pl.col("role") != Role.REPEAT), True

    def around(self, span_id: int) -> pl.DataFrame | None:
        """Returns all the spans of the traced step that contains the given span."""
        if not 0 <= span_id >> _ROW_BITS < len(self._parts):
            return None
        table = self._load(span_id >> _ROW_BITS)
        window = table.filter(pl.col("id") == span_id)["window"]
        return table.filter(pl.col("window") == window[0]) if len(window) else None

    def next_of_ops(self, ops: pl.Series, time: int, backwards: bool, where: pl.Expr) -> int | None:
        """The id of the first span of `ops` from `time` on, or the last one up to `time`."""
        wanted, sign = ops.implode(), -1 if backwards else 1
        bounds = [sorted((sign * first, sign * last)) for first, last in self._bounds]
        best: tuple[int, int] | None = None  # start and id, times `sign`
        for index in sorted(range(len(bounds)), key=bounds.__getitem__):
            if best and bounds[index][0] > best[0]:
                break
            if bounds[index][1] >= sign * time and self._parts[index].ops.is_in(wanted).any():
                found = self._load(index).filter(
                    pl.col("op").is_in(wanted), pl.col("role") != Role.REPEAT, where
                )
                keys = found.select(pl.col("start", "id") * sign).sort("start", "id").head(1).rows()
                best = min([*keys, *filter(None, [best])], default=None)
        return None if best is None else sign * best[1]


def _touching(spans: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    return spans.filter(pl.col("start") <= end, pl.col("start") + pl.col("duration") >= start)
