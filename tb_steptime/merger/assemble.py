"""Putting the output together from the plan and the spooled chunks."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw

from ..formats.chrome import manifest
from ..formats.chrome.events import Event, decode_events, encode, exact_number, shifted
from ..formats.chrome.manifest import Manifest, Piece
from ..redaction import without_credentials
from .jobs import Chunk, Options
from .links import links
from .plan import Cut, Plan
from .preamble import Preamble
from .rewrite import frame_prefix, numeric_tid
from .spool import Drain

FORMATS = ("json", "json.gz", "pftrace")
_SEGMENTS_AT_ONCE = 16  # an arrow needs both its ends among the events that are converted together


def format_of(path: str) -> str:
    path = path.lower()
    if path.endswith((".pftrace", ".perfetto-trace")):
        return "pftrace"
    return "json.gz" if path.endswith(".gz") else "json"


def write(stream: BinaryIO, form: str, plan: Plan, chunks: list[Chunk], options: Options) -> None:
    preamble, drain = Preamble(plan, chunks), Drain(s for chunk in chunks for s in chunk.segments)
    events = preamble.events()
    arrows = [] if options.jq else links(plan, options.min_duration)
    if options.jq:
        from .filters import apply_jq

        own = apply_jq([event for event in events if event.ph != "M"], options.jq)
        events = [event for event in events if event.ph == "M"] + own
    if form == "pftrace":
        from ..formats.proto.perfetto import PerfettoWriter

        writer = PerfettoWriter()
        stream.write(writer.convert(events))
        for index, chunk in enumerate(chunks):
            own = [arrow for part, arrow in arrows if part == index]
            for at in range(0, len(chunk.segments), _SEGMENTS_AT_ONCE):
                segments = drain.read(chunk.segments[at : at + _SEGMENTS_AT_ONCE])
                stream.write(writer.convert(decode_events(b"[%s]" % b",".join(segments)), own))
        return
    events += [arrow for _, arrow in arrows]
    blocks = _json(_header(plan, chunks, preamble, options), events, chunks, drain)
    if form == "json":
        stream.writelines(blocks)
        return
    import gzip

    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
        packed.writelines(blocks)


def _json(
    header: dict[str, Any], preamble: list[Event], chunks: list[Chunk], drain: Drain
) -> Iterator[bytes]:
    yield encode(header)[:-1] + b',\n"traceEvents":'
    yield msgspec.json.format(encode(preamble), indent=-1)[:-1]
    for index, chunk in enumerate(chunks):
        opener = Event("M", None, manifest.OPENER, manifest.OWN_PID, args={"index": index})
        yield b",\n" + encode(opener)
        for segment in drain.read(chunk.segments):
            yield b",\n"
            yield segment
    yield b"]}\n"


def _header(
    plan: Plan, chunks: list[Chunk], preamble: Preamble, options: Options
) -> dict[str, Any]:
    """The top-level keys: ours, and for each of the inputs' keys the first value."""
    top: dict[str, Any] = {}
    frames: dict[str, Any] = {}
    samples: list[Any] = []
    pieces, seen = [], set()
    for part in plan.parts:
        header = dict(part.survey.header)
        if header.pop("baseTimeNanoseconds", None) and plan.origin is not None:
            top["baseTimeNanoseconds"] = encode(plan.origin)
        if id(part.survey) in seen:
            header = {}
        seen.add(id(part.survey))
        _take_stacks(part, header, frames, samples)
        others = {key: Raw(raw) for key, raw in header.items() if top.setdefault(key, raw) != raw}
        pieces.append(_piece(part, others))
    ours = Manifest(
        align=options.align,
        origin_ns=plan.origin,
        notes=plan.notes,
        processes=preamble.processes,
        pieces=pieces,
        saves=[
            msgspec.structs.replace(save, run=without_credentials(save.run))
            for save, _ in plan.saves
        ],
    )
    theirs = _decoded(top.pop("metadata", b"{}"))
    theirs = theirs if isinstance(theirs, dict) else {"value": theirs}
    theirs.pop(manifest.KEY, None)
    extra = {key: value for key, value in (("stackFrames", frames), ("samples", samples)) if value}
    raw = {key: Raw(value) for key, value in top.items()}
    return {"metadata": {manifest.KEY: ours} | theirs} | raw | extra


def _piece(part: Cut, header: dict[str, Raw]) -> Piece:
    survey, shift = part.survey, part.placement.shift
    return Piece(
        without_credentials(survey.source),
        without_credentials(survey.run),
        survey.host,
        survey.fingerprint,
        survey.clock + part.correction - shift,
        sorted(set(part.placement.pids.values())),
        survey.kind,
        [msgspec.structs.replace(m, start=m.start + shift, end=m.end + shift) for m in part.marks],
        header,
        Raw(survey.strays),
    )


def _take_stacks(
    part: Cut, header: dict[str, bytes], frames: dict[str, Any], samples: list[Any]
) -> None:
    """Moves a capture's `stackFrames` and `samples` out of its header, under their new ids."""
    prefix = frame_prefix(part.survey.form, part.survey.fingerprint)
    if isinstance(own := _decoded(header.get("stackFrames", b"null")), dict):
        del header["stackFrames"]
        for key, frame in own.items():
            if isinstance(frame, dict) and "parent" in frame:
                frame["parent"] = f"{prefix}{frame['parent']}"
            frames[prefix + key] = frame
    if isinstance(own := _decoded(header.get("samples", b"null")), list):
        del header["samples"]
        for sample in own:
            if isinstance(sample, dict):
                if "sf" in sample:
                    sample["sf"] = f"{prefix}{sample['sf']}"
                if isinstance(sample.get("ts"), int | Decimal):
                    sample["ts"] = shifted(sample["ts"], part.placement.shift)
                if isinstance(sample.get("tid"), int | str):
                    sample["tid"] = numeric_tid(sample["tid"]) + part.placement.lift
            samples.append(sample)


def _decoded(raw: bytes) -> Any:
    return msgspec.json.Decoder(float_hook=exact_number).decode(raw)
