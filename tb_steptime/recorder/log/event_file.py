"""Encodes TensorBoard's events. The field numbers are those of event.proto and summary.proto."""

from __future__ import annotations

import json
import struct

from ..base import clock
from ..base.model import Record
from .crc32c import crc32c

FORMAT_VERSION = b"1"
_DT_STRING = 7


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
    return b"\x09" + struct.pack("<d", clock.now() / 1e9) + _integer(2, step) + what


def _summary(step: int, tag: str, value: bytes) -> bytes:
    return _event(step, _bytes(5, _bytes(1, _bytes(1, tag.encode()) + value)))


def version_event() -> bytes:
    return _event(0, _bytes(3, b"brain.Event:2"))


def records_event(step: int, records: list[Record]) -> bytes:
    texts = (json.dumps(record, separators=(",", ":"), default=str) for record in records)
    shape = _bytes(2, _bytes(2, _integer(1, len(records))))
    tensor = _integer(1, _DT_STRING) + shape + b"".join(_bytes(8, t.encode()) for t in texts)
    metadata = _bytes(1, _bytes(1, b"steptime") + _bytes(2, FORMAT_VERSION))
    return _summary(step, "steptime/records", _bytes(8, tensor) + _bytes(9, metadata))


def scalar_event(step: int, tag: str, value: float) -> bytes:
    return _summary(step, tag, b"\x15" + struct.pack("<f", value))


def framed(events: list[bytes]) -> bytes:
    return b"".join(_checksummed(struct.pack("<Q", len(e))) + _checksummed(e) for e in events)


def _checksummed(data: bytes) -> bytes:
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
