"""TensorBoard event files: traces, step times, checkpoints, restarts and the recorder's records.

Follows `tensorflow/core/util/event.proto`. Of other summaries only the step and time are read.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from google.protobuf.message import DecodeError

from ... import redaction
from ...model.clocks import is_epoch
from ...model.log import Milestone, Series
from ...model.pace import is_pace_tag
from ...model.records import Record
from ...model.runs import host_in_name
from ...model.steps import number_in
from ...model.trace import Origin
from ...model.units import counted
from ..chrome.strict_json import to_strict
from ..io import tfrecord
from ..io.reading import Reading
from . import step_stats
from .schema import messages, text

pb = messages(
    Event="time:double=1 step:int64=2 summary:Summary=5 log:SessionLog=7 tagged:Tagged=8",
    Summary="values:Value*=1",
    Value="tag:string=1 scalar:float=2 tensor:Tensor=8 metadata:Metadata=9",
    Metadata="plugin:Plugin=1",
    Plugin="name:string=1 content:bytes=2",
    Tensor="dtype:int32=1 content:bytes=4 floats:float*=5 doubles:double*=6 strings:bytes*=8",
    SessionLog="status:int32=1 path:string=2",
    Tagged="tag:string=1 run_metadata:bytes=2",
)
RECORDER_VERSIONS = (b"1",)
_START, _CHECKPOINT = 1, 3
_PACKING = {1: "<f", 2: "<d"}  # by dtype
_decode_record = msgspec.json.Decoder(Record).decode


def read(stream: BinaryIO, reading: Reading) -> Iterator[step_stats.StepCapture]:
    source, log = reading.source, reading.log
    # A compressed file is always one source, and its content is longer than `source.end`.
    end = stream.seek(0, 2) if source.final and not source.start else source.end
    unreadable = 0
    for payload in tfrecord.records(stream, reading, source.start, end):
        try:
            event = pb.Event.FromString(payload)
            time = round(event.time * 1e6) * 1000 if 0 < event.time < 1e10 else 0
            if is_epoch(time):
                log.times.append(time)
            for value in event.summary.values:
                yield from _value(value, event.step, time, reading)
            if event.HasField("tagged"):
                yield from _traces(event.tagged.run_metadata, event.tagged.tag, event.step, reading)
            elif event.log.status in (_START, _CHECKPOINT) and is_epoch(time):
                what: Any = "start" if event.log.status == _START else "checkpoint"
                path = redaction.without_credentials(text(event.log.path))
                log.milestones.append(Milestone(what, event.step, time, path))
        except (DecodeError, msgspec.DecodeError, struct.error):
            unreadable += 1
    if unreadable:
        reading.warn(f"{counted(unreadable, 'record')} could not be decoded")


def _value(value: Any, step: int, time: int, reading: Reading) -> Iterator[step_stats.StepCapture]:
    tag = text(value.tag)
    if tag.startswith("steptime/"):
        if tag == "steptime/records":
            _records(value, reading)
    elif value.metadata.plugin.name == "graph_run_metadata":
        for data in value.tensor.strings:
            yield from _traces(data, tag, step, reading)
    elif is_epoch(time):
        series = reading.log.series.get(tag) or reading.log.series.setdefault(tag, Series())
        if is_pace_tag(tag):
            series.value.append(_scalar(value))
        series.step.append(step)
        series.time.append(time)


def _traces(data: bytes, tag: str, step: int, reading: Reading) -> Iterator[step_stats.StepCapture]:
    path = reading.source.path
    # ProfilerHook leaves the event's step at 0, and puts the step in the tag.
    origin = Origin(path, host_in_name(path), step or number_in(text(tag)))
    return step_stats.captures(step_stats.in_run_metadata(data), origin, reading)


def _scalar(value: Any) -> float:
    tensor = value.tensor
    if tensor.content and tensor.dtype in _PACKING:
        return float(struct.unpack_from(_PACKING[tensor.dtype], tensor.content)[0])
    return float(next(iter([*tensor.floats, *tensor.doubles]), value.scalar))


def _records(value: Any, reading: Reading) -> None:
    version = value.metadata.plugin.content
    if version and version not in RECORDER_VERSIONS:
        raise reading.error(
            f"is in version {text(version)[:20]} of the recorder's format; upgrade tb-steptime"
        )
    for data in value.tensor.strings:
        try:  # a file name that is not UTF-8 leaves lone surrogates
            record = _decode_record(to_strict(data) if rb"\ud" in data else data)
            if record.__struct_config__.tag in redaction.RULES:  # older logs hold the user's text
                keys = redaction.record(msgspec.to_builtins(record))
                record = msgspec.convert(keys, type(record))
            reading.log.records.append(record)
        except msgspec.ValidationError as error:
            if not re.search(r"Invalid value .* at `\$\.type`", str(error)):  # a newer type
                reading.warn(f"a record of the recorder was skipped: {error}")
