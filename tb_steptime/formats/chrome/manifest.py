"""A merged trace's manifest, with which the trace can be split into its captures and merged again.

The manifest is in the file's `metadata`, before the events. The events start with a preamble (the
names of processes and threads, and the lanes of steps and saves). The pieces follow, each opened by
a metadata event named `OPENER`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from ...model.identity import Fingerprint
from ...model.saves import SaveNote
from ...model.trace import Mark, Origin
from .batch import Batch
from .document import Document
from .events import Event, arguments

KEY = "steptime"
OPENER = "steptime_piece"
VERSION = 1
OWN_PID, OWN_PROCESS = 1, "Steps and saves"
"""The process that holds the lanes of steps and saves."""


class Piece(Struct, omit_defaults=True):
    """A capture, or with `--align overlay` one step of it."""

    source: str
    run: str
    host: str
    fingerprint: Fingerprint
    clock: int
    """Nanoseconds to add to the piece's times in the merged trace to get its producer's times."""
    pids: list[int]
    kind: str
    marks: list[Mark]
    header: dict[str, Raw] = field(default_factory=dict)
    """Top-level keys of the piece's source that another source had already used."""
    set_aside: Raw = Raw(b"[]")
    """Events with times that no viewer can show."""


class Manifest(Struct, kw_only=True):
    version: int = VERSION
    align: str
    origin_ns: int | None
    """With `--align keep`, the epoch time of `ts` 0; null without a wall clock."""
    notes: list[str]
    processes: dict[int, tuple[str, str | None]]
    """By pid: the identity, and the name before it was labelled with a run, host or step."""
    pieces: list[Piece]
    saves: list[SaveNote]

    @classmethod
    def find(cls, header: Mapping[str, Raw]) -> Manifest | None:
        try:
            ours = msgspec.json.decode(header["metadata"], type=dict[str, Raw])[KEY]
            return msgspec.json.decode(ours, type=cls)
        except (KeyError, msgspec.DecodeError):
            return None

    def index(self, opener: Event) -> int:
        index = arguments(opener).get("index")
        if not isinstance(index, int) or not 0 <= index < len(self.pieces):
            raise msgspec.ValidationError("it names a piece that its metadata does not list")
        return index

    def restore(self, index: int, preamble: list[Event], merged: Document) -> Document:
        """Rebuilds the capture that a piece was made from. `merged` has the piece's events."""
        piece = self.pieces[index]
        pids = set(piece.pids)

        def with_names() -> Iterator[Batch]:
            named = (self._unlabelled(event) for event in preamble if event.pid in pids)
            yield Batch([event for event in named if event])
            yield from merged.batches()

        own = "metadata", "baseTimeNanoseconds"
        shared = {k: v for k, v in merged.header.items() if k not in own}
        if index:  # the whole file's frames and samples go with its first piece
            shared = {k: v for k, v in shared.items() if k != "samples"}
        number = piece.marks[0].number if len(piece.marks) == 1 else None
        return Document(
            Origin(piece.source, piece.host, number, piece.clock, piece.run),
            with_names,
            shared | piece.header,
            "merged",
            piece.fingerprint,
            piece.kind,
            piece.marks,
            {pid: self.processes[pid][0] for pid in piece.pids if pid in self.processes},
            merged.is_streamed,
        )

    def _unlabelled(self, event: Event) -> Event | None:
        event = copy.copy(event)
        if event.name == "process_name":
            args: dict[str, Any] = arguments(event) | {
                "name": self.processes.get(event.pid, ("", None))[1]
            }
            event.args = {key: value for key, value in args.items() if value is not None}
            return event if event.args else None
        return event
