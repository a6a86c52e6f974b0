"""The messages between the merging process and its workers."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from ..dialects.known import Known
from ..formats.io.reading import Limits, Source
from ..model.collectives import Call
from ..model.identity import Fingerprint
from ..model.log import Log
from ..model.runs import is_cluster_device
from ..model.saves import SaveNote
from ..model.steps import StepRange
from ..model.trace import Mark
from .spool import Segment

Align = Literal["keep", "pack", "overlay"]

FIRST_PID = 10_001
"""Perfetto treats tid 0 as the thread whose tid equals the pid, so pids avoid small tids."""
SHELF = 10**7
"""Added to a tid for each spare lane."""
TIER = 10**11
"""Added to every tid of a capture that overlaps another in time."""
IDS_PER_JOB = 10**10


class Options(Struct, frozen=True):
    align: Align = "keep"
    steps: StepRange | None = None
    between: tuple[int, int] | None = None
    """Only the saves that overlap this time range."""
    instants: tuple[int, ...] | None = None
    """Only the steps that are running at one of these times, which must be in ascending order."""
    jq: str | None = None
    min_duration: int = 0
    offsets: tuple[tuple[str, int], ...] = ()
    """Corrections for the clocks of the hosts or files that match a pattern."""
    skip_bad: bool = False
    limits: Limits = Limits()


class ProcessKey(NamedTuple):
    run: str
    host: str
    identity: str
    step: str = ""

    @classmethod
    def of(cls, run: str, host: str, identity: str, step: str = "") -> ProcessKey:
        return cls(run, "" if is_cluster_device(identity) else host, identity, step)


class PidTable(dict[ProcessKey, int]):
    def assign(
        self, run: str, host: str, identities: dict[Any, str], step: str = ""
    ) -> dict[Any, int]:
        """Maps a capture's pids to the output's pids, adding new ones to the table."""
        return {
            pid: self.setdefault(ProcessKey.of(run, host, name, step), FIRST_PID + len(self))
            for pid, name in identities.items()
        }


class Placement(Struct):
    """Where a capture goes in the output, or the part of it that starts in a time range."""

    pids: dict[Any, int]
    shift: int = 0
    lift: int = 0
    """Added to tids."""
    start: int | None = None
    end: int | None = None
    known: Known = field(default_factory=Known)


class Chunk(Struct):
    """A placement's events, rewritten and waiting in spool files."""

    placement: Placement
    segments: list[Segment] = field(default_factory=list)
    spans: int = 0
    events: int = 0
    filtered: int = 0
    spare_lanes: dict[tuple[Any, int], tuple[Any, int]] = field(default_factory=dict)
    """For each original pid and new tid: the original tid, and which of its spare lanes it is."""


class Survey(Struct):
    """What the plan needs to know of a capture. Times are on the capture's own clock."""

    source: str
    run: str
    host: str
    form: str
    fingerprint: Fingerprint
    identities: dict[Any, str]
    lanes: set[tuple[Any, Any]]
    first: int
    last: int
    clock: int
    fractional: bool
    kind: str
    marks: list[Mark]
    calls: list[Call]
    metadata: bytes
    """Its metadata events, as a JSON array."""
    header: dict[str, bytes]
    first_id: int
    strays: bytes = b"[]"
    chunks: list[Chunk] = field(default_factory=list)


class Job(Struct):
    index: int
    source: Source
    options: Options
    spool: str
    pids: PidTable | None = None
    """For a first pass: the pids so far, from which to guess each capture's placement."""
    placements: dict[int, tuple[int, list[Placement]]] | None = None
    """For a second pass: each capture's first id and placements, by its index in the source."""


class Result(Struct):
    surveys: dict[int, Survey]
    log: Log
    saves: list[SaveNote]
    warnings: list[str]
