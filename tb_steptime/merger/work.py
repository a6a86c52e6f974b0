"""One worker's job: read a source, survey each capture, and spool its rewritten events."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..dialects.known import NOTHING
from ..formats import registry
from ..formats.chrome.batch import LIMIT, Batch, Changes
from ..formats.chrome.decoded import Decoded
from ..formats.chrome.document import Document
from ..formats.chrome.events import Event, encode
from ..formats.chrome.outline import Outline, about_faults, outline, sound_events
from ..formats.columns.threads import ahead
from ..formats.io.reading import Reading
from ..model.runs import run_directory
from .jobs import IDS_PER_JOB, Chunk, Job, PidTable, Placement, Result, Survey
from .rewrite import Ids, Rewriter, frame_prefix
from .spool import Spool


def work(job: Job) -> Result:
    reading = Reading(job.source, job.options.limits, job.threads)
    surveys: dict[int, Survey] = {}
    pids = PidTable(job.pids or {})
    next_id = job.index * IDS_PER_JOB
    with Spool(job.spool) as spool, registry.captures(reading) as captures:
        for index, capture in enumerate(captures):
            if job.placements is not None and index not in job.placements:
                continue
            first_id, placements = job.placements[index] if job.placements else (next_id, [])
            document = capture.document(placements[0].known if placements else NOTHING)
            shape = outline(document)
            if not shape.events and not shape.metadata:
                continue
            survey = surveys[index] = _survey(document, shape, first_id)
            if job.pids is not None and document.form != "merged":
                placements = [Placement(pids.assign(survey.run, survey.host, survey.identities))]
            if placements:
                strays = _spool_events(job, document, shape, survey, placements, spool)
                reading.warnings += about_faults(shape.faults, strays)
            next_id += Ids.room(shape.events)
    warnings = reading.warnings + ([reading.ending] if reading.ending else [])
    return Result(surveys, reading.log, reading.saves, warnings)


def _survey(document: Document, shape: Outline, first_id: int) -> Survey:
    return Survey(
        document.origin.source,
        document.origin.run or run_directory(document.origin.source),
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
        encode(shape.metadata),
        {key: bytes(value) for key, value in document.header.items()},
        first_id,
    )


def _spool_events(
    job: Job,
    document: Document,
    shape: Outline,
    survey: Survey,
    placements: list[Placement],
    spool: Spool,
) -> list[Event]:
    """Fills in the survey's chunks. Returns the events that were set aside."""
    ids, prefix = Ids(survey.first_id, shape.events), frame_prefix(survey)
    survey.chunks = [Chunk(placement) for placement in placements]
    rewriters = [Rewriter(chunk, shape, ids, prefix) for chunk in survey.chunks]
    strays: list[Event] = []
    keep = _filter(job)

    def changed() -> Iterator[tuple[Chunk, Batch, Changes]]:
        batches = (sound_events(batch, shape.faults, strays) for batch in document.batches())
        for batch in [shape.only_batch] if shape.only_batch else batches:
            for at, part in _partition(batch.where(batch.is_event), placements):
                chunk, kept = survey.chunks[at], keep(part)
                chunk.filtered += max(len(part) - len(kept), 0)
                if ready := kept if kept is part else kept.where(kept.is_event):
                    yield chunk, ready, rewriters[at].changes(ready)

    for chunk, text in ahead(_encode, changed(), job.threads):
        chunk.segments.append(spool.write(text))
    survey.strays = encode(strays)
    return strays


def _encode(changed: tuple[Chunk, Batch, Changes]) -> tuple[Chunk, memoryview]:
    chunk, batch, changes = changed
    return chunk, batch.encode(changes)


def _filter(job: Job) -> Callable[[Batch], Batch]:
    options = job.options
    if not options.jq and not options.min_duration:
        return lambda batch: batch
    from .filters import apply_jq, drop_short

    def keep(batch: Batch) -> Batch:
        events = batch.events()
        events = drop_short(events, options.min_duration) if options.min_duration else events
        return Decoded(apply_jq(events, options.jq) if options.jq else events)

    return keep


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
