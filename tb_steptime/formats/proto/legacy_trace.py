"""`local.trace`: what TensorFlow 1.14 to 2.1 wrote for the profile plugin.

Follows `tensorflow/core/protobuf/trace_events.proto`, which mirrors Chrome's JSON in picoseconds.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from ...model.trace import Origin
from ..chrome.batch import Batch
from ..chrome.document import Document
from ..chrome.events import Event, naming, to_us
from ..chrome.reader import JsonCapture
from ..io.content import read_whole
from ..io.reading import Reading
from .schema import messages, parse, text

pb = messages(
    Trace="devices:DeviceEntry*=1 events:Event*=4",
    DeviceEntry="key:uint32=1 value:Device=2",
    Device="name:string=1 threads:ThreadEntry*=3",
    ThreadEntry="key:uint32=1 value:Thread=2",
    Thread="name:string=1",
    Event="device:uint32=1 thread:uint32=2 name:string=3 start:uint64=9 duration:uint64=10 "
    "args:Argument*=11",
    Argument="key:string=1 value:string=2",
)


def read(stream: BinaryIO, reading: Reading) -> Iterator[JsonCapture]:
    trace = parse(pb.Trace.FromString, read_whole(stream, reading), reading, "local.trace", depth=0)
    events = []
    for device in trace.devices:
        events.append(naming("process", text(device.value.name), device.key))
        for thread in device.value.threads:
            if thread.value.name:
                events.append(naming("thread", text(thread.value.name), device.key, thread.key))
    for event in trace.events:
        start, end = event.start // 1000, (event.start + event.duration) // 1000
        args = {text(argument.key): text(argument.value) for argument in event.args}
        place = event.device, event.thread, to_us(start), to_us(end - start)
        events.append(Event("X", None, text(event.name), *place, None, args))
    batch = Batch(events)
    yield JsonCapture(Document(Origin(reading.source.path), lambda: [batch]), reading)
