"""One worker's job: read a source, survey each capture, and spool its rewritten events."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from ..dialects.known import NOTHING
from ..formats import registry
from ..formats.chrome.batch import LIMIT, Batch, Lane
from ..formats.chrome.document import Document
from ..formats.chrome.events import encode
from ..formats.chrome.outline import Outline, Sketch, about_faults, feed, outline
from ..formats.io.reading import Reading
from ..model.runs import run_directory
from .jobs import IDS_PER_JOB, Chunk, Job, Options, PidTable, Placement, Result, Survey
from .rewrite import Ids, Rewriter, frame_prefix, numeric_tid
from .spool import Spool

_STREAMED_IDS = 10**7
"""The ids that count as small while the number of a capture's events is not yet known."""


def work(job: Job) -> Result:
    reading = Reading(job.source, job.options.limits)
    surveys: dict[int, Survey] = {}
    pids = PidTable(job.pids or {})
    next_id = job.index * IDS_PER_JOB
    with Spool(job.spool) as spool, registry.captures(reading) as captures:
        for index, capture in enumerate(captures):
            if job.placements is not None and index not in job.placements:
                continue
            first_id, placements = job.placements[index] if job.placements else (next_id, [])
            document = capture.document(placements[0].known if placements else NOTHING)
            if placements or (job.pids is not None and document.form != "merged"):
                begin = partial(_Writer, document, job.options, first_id, placements, pids, spool)
                shape, writer, strays = feed(document, begin)
                chunks = writer.chunks(shape)
                reading.warnings += about_faults(shape.faults, strays)
            else:
                shape, chunks, strays = outline(document), [], []
            if shape.events or shape.metadata:
                survey = surveys[index] = _survey(document, shape, first_id)
                survey.chunks, survey.strays = chunks, encode(strays)
                pids.assign(survey.run, survey.host, survey.identities)
                next_id += _small_ids(document, shape) + 3 * shape.events  # each has at most three
    warnings = reading.warnings + ([reading.ending] if reading.ending else [])
    return Result(surveys, reading.log, reading.saves, warnings)


def _small_ids(document: Document, shape: Sketch) -> int:
    return _STREAMED_IDS if document.is_streamed else shape.events


def _run_of(document: Document) -> str:
    return document.origin.run or run_directory(document.origin.source)


def _survey(document: Document, shape: Outline, first_id: int) -> Survey:
    return Survey(
        document.origin.source,
        _run_of(document),
        shape.host,
        document.form,
        shape.fingerprint,
        shape.identities,
        shape.lanes,
        shape.first,
        shape.last,
        shape.clock,
        shape.fractional,
        shape.kind,
        shape.marks,
        shape.calls,
        encode(shape.metadata),
        {key: bytes(value) for key, value in document.header.items()},
        first_id,
    )


class _Writer:
    """Spools a capture's events for each of its placements. Without any, it guesses one."""

    def __init__(
        self,
        document: Document,
        options: Options,
        first_id: int,
        placements: list[Placement],
        pids: PidTable,
        spool: Spool,
    ) -> None:
        self._document, self._options, self._first_id = document, options, first_id
        self._known_pids, self._spool = None if placements else pids, spool
        self._chunks = [Chunk(placement) for placement in placements or [Placement({})]]
        self._rewriters: list[Rewriter] = []
        self._sketch: Sketch | None = None
        self._has_moved = False

    def add(self, batch: Batch, sketch: Sketch) -> None:
        if sketch is not self._sketch:
            self._learn(sketch)
        form = self._document.form
        frames = frame_prefix(form, sketch.fingerprint) if isinstance(sketch, Outline) else ""
        placements = [chunk.placement for chunk in self._chunks]
        for at, part in _partition(batch.where(batch.is_event), placements):
            chunk, kept = self._chunks[at], _filtered(part, self._options)
            chunk.filtered += max(len(part) - len(kept), 0)
            if ready := kept.where(kept.is_event):
                text = encode(self._rewriters[at].rewrite(ready, frames))
                if form == "json":  # undecoded arguments still have their whitespace
                    text = msgspec.json.format(text, indent=-1)
                chunk.segments.append(self._spool.write(memoryview(text)[1:-1]))

    def holds_for(self, outline: Outline) -> bool:
        self._learn(outline)
        lanes = _numeric(outline)
        return not self._has_moved and all(
            lanes.isdisjoint(one.chunk.spare_lanes)
            and (self._document.form == "merged" or not one.names_frames)
            for one in self._rewriters
        )

    def chunks(self, outline: Outline) -> list[Chunk]:
        self._learn(outline)
        return self._chunks

    def _learn(self, sketch: Sketch) -> None:
        self._sketch = sketch
        if not self._rewriters:
            ids = Ids(self._first_id, _small_ids(self._document, sketch))
            self._rewriters = [Rewriter(chunk, ids) for chunk in self._chunks]
        lanes = _numeric(sketch)
        for rewriter in self._rewriters:
            rewriter.taken |= lanes
        if self._known_pids is not None:
            table, guess = PidTable(self._known_pids), self._chunks[0].placement
            pids = table.assign(_run_of(self._document), sketch.host, sketch.identities)
            self._has_moved |= not guess.pids.items() <= pids.items()
            guess.pids = pids


def _numeric(sketch: Sketch) -> set[Lane]:
    return {(pid, numeric_tid(tid)) for pid, tid in sketch.lanes}


def _filtered(batch: Batch, options: Options) -> Batch:
    if not options.jq and not options.min_duration:
        return batch
    from .filters import apply_jq, drop_short

    events = batch.events
    events = drop_short(events, options.min_duration) if options.min_duration else events
    return Batch(apply_jq(events, options.jq) if options.jq else events)


def _partition(batch: Batch, placements: list[Placement]) -> Iterator[tuple[int, Batch]]:
    """The events that start within each placement, with its index. Placements are in time order."""
    if len(placements) == 1 and placements[0].start is None and placements[0].end is None:
        yield 0, batch
        return
    starts = [-LIMIT if place.start is None else place.start for place in placements]
    ends = np.array([LIMIT if place.end is None else place.end for place in placements])
    time = np.where(batch.columns.timed, batch.columns.start, placements[0].start or 0)
    at = np.searchsorted(starts, time, side="right") - 1
    at[time >= ends[at]] = -1
    for index in np.flatnonzero(np.bincount(at[at >= 0])).tolist():
        yield index, batch.where(at == index)
