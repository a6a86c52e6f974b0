"""Writes TensorBoard event files. The field numbers are those of event.proto and summary.proto."""

from __future__ import annotations

import json
import os
import struct
import time
from typing import Any, Dict

from .crc32c import crc32c

FORMAT_VERSION = b"1"
_DT_STRING = 7

Record = Dict[str, Any]


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def _integer(field: int, number: int) -> bytes:
    return _varint(field << 3) + _varint(number)


def _bytes(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def _event(step: int, what: bytes) -> bytes:
    return b"\x09" + struct.pack("<d", time.time()) + _integer(2, step) + what


def _summary(step: int, tag: str, value: bytes) -> bytes:
    return _event(step, _bytes(5, _bytes(1, _bytes(1, tag.encode()) + value)))


def records_event(step: int, records: list[Record]) -> bytes:
    texts = (json.dumps(record, separators=(",", ":"), default=str) for record in records)
    shape = _bytes(2, _bytes(2, _integer(1, len(records))))
    tensor = _integer(1, _DT_STRING) + shape + b"".join(_bytes(8, t.encode()) for t in texts)
    metadata = _bytes(1, _bytes(1, b"steptime") + _bytes(2, FORMAT_VERSION))
    return _summary(step, "steptime/records", _bytes(8, tensor) + _bytes(9, metadata))


def scalar_event(step: int, tag: str, value: float) -> bytes:
    return _summary(step, tag, b"\x15" + struct.pack("<f", value))


def graph_event(graph_def: bytes) -> bytes:
    return _event(0, _bytes(4, graph_def))


def run_metadata_event(step: int, tag: str, run_metadata: bytes) -> bytes:
    return _event(step, _bytes(8, _bytes(1, tag.encode()) + _bytes(2, run_metadata)))


def _checksummed(data: bytes) -> bytes:
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


class EventFile:
    """A new file. It has no buffer, so a fork or a kill can neither repeat nor lose a write."""

    def __init__(self, folder: str, host: str) -> None:
        os.makedirs(folder, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        second = int(time.time())
        while True:
            name = f"events.out.tfevents.{second}.{host}.{os.getpid()}.steptime"
            try:
                self._descriptor = os.open(os.path.join(folder, name), flags, 0o666)
                break
            except FileExistsError:  # an earlier recording by this process
                second += 1
        self.append([_event(0, _bytes(3, b"brain.Event:2"))])

    def append(self, events: list[bytes]) -> None:
        framed = (_checksummed(struct.pack("<Q", len(e))) + _checksummed(e) for e in events)
        rest = memoryview(b"".join(framed))
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def close(self) -> None:
        os.close(self._descriptor)
