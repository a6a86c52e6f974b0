"""Walking a JSON file of any size, a window at a time, up to wherever it is cut off."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from ..io.content import as_utf8
from ..io.reading import Reading
from .events import Event, decode_events, decode_leniently
from .strict_json import to_strict

WINDOW = 2 << 20
_BLANK = re.compile(rb"(?:[\s\0\x1a]+|" + codecs.BOM_UTF8 + rb")*")
_SEPARATOR = re.compile(r"[\s,]*")
_BETWEEN_EVENTS = re.compile(rb"\}\s*,\s*\{")
_scan = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


class CutOff(Exception):
    """The file ends inside a value."""


class Batch(NamedTuple):
    events: list[Event]
    offset: int
    size: int


def read_batch(stream: BinaryIO, offset: int, size: int) -> list[Event]:
    stream.seek(offset)
    return decode_leniently(_array(stream.read(size)))


def _array(elements: bytes) -> bytes:
    return b"[%s]" % as_utf8(elements)


class Scanner:
    def __init__(self, stream: BinaryIO, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._buffer = b""
        self._base = 0  # the file offset of the buffer
        self._at = 0
        self._exhausted = False

    @property
    def offset(self) -> int:
        return self._base + self._at

    def peek(self) -> bytes:
        """The next byte that isn't blank; empty at the end."""
        while True:
            blank = _BLANK.match(self._buffer, self._at)
            self._at = blank.end() if blank else self._at
            if len(self._buffer) - self._at > 3 or not self._fill(WINDOW):
                return self._buffer[self._at : self._at + 1]

    def take(self, symbol: bytes) -> bool:
        found = self.peek() == symbol
        self._at += found
        return found

    def expect(self, symbol: bytes) -> None:
        if not self.take(symbol):
            raise self.invalid(f"expected {symbol.decode()}") if self.peek() else CutOff

    def invalid(self, reason: str, ahead: int = 0) -> Exception:
        return self._reading.error(f"invalid JSON at byte {self.offset + ahead:,}: {reason}")

    def value(self) -> bytes:
        """The next whole value, as strict JSON."""
        self.peek()
        wanted = 1 << 12
        while True:
            self._fill(wanted)
            window = self._buffer[self._at : self._at + wanted]
            complete = len(window) < wanted
            try:
                end = _scan(window.decode("latin-1"))[1]
                if end < len(window) or complete:  # a number may go on
                    self._at += end
                    return to_strict(as_utf8(window[:end]))
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise self.invalid(error.msg.lower(), error.pos) from None
                if complete:
                    raise CutOff from None
            self._reading.check_size(wanted, "a JSON value")
            wanted *= 4

    def batches(self) -> Iterator[Batch]:
        """The elements of the array that has just been opened."""
        while True:
            while self.take(b","):
                pass
            if self.take(b"]"):
                return
            if not self.peek():
                raise CutOff
            self._fill(WINDOW)
            window = self._buffer[self._at : self._at + WINDOW]
            offset = self.offset
            try:
                events, size = self._guess_cut(window) or self._find_cut(window)
            except msgspec.DecodeError as error:
                reason = str(error).partition(" - at ")[0]
                raise self._reading.error(
                    f"bad trace event after byte {offset:,}: {reason}"
                ) from None
            self._at = offset + size - self._base
            yield Batch(events, offset, size)

    def _guess_cut(self, window: bytes) -> tuple[list[Event], int] | None:
        """Cuts at the last `},{`. The part before it parses only if that lay between events."""
        cuts = list(_BETWEEN_EVENTS.finditer(window, max(0, len(window) - (1 << 15))))
        if len(window) < WINDOW or not cuts:
            return None
        size = cuts[-1].start() + 1
        try:
            return decode_events(_array(window[:size])), size
        except msgspec.DecodeError:
            return None

    def _find_cut(self, window: bytes) -> tuple[list[Event], int]:
        """Steps from event to event. In Latin-1 a character's index is its byte's."""
        text = window.decode("latin-1")
        size = at = 0
        while text[at : at + 1] == "{":
            try:
                size = _scan(text, at)[1]
            except json.JSONDecodeError:
                break
            separator = _SEPARATOR.match(text, size)
            if not separator or separator[0].count(",") != 1:
                break
            at = separator.end()
        if size:
            return decode_leniently(_array(window[:size])), size
        start = self.offset  # an event larger than the window, or damage that `value` will name
        return decode_events(b"[%s]" % self.value()), self.offset - start

    def _fill(self, wanted: int) -> bool:
        """Reads until `wanted` bytes lie ahead; says whether it got any."""
        missing = wanted - (len(self._buffer) - self._at)
        if missing <= 0 or self._exhausted:
            return False
        self._stream.seek(self._base + len(self._buffer))
        more = self._stream.read(max(missing, WINDOW // 2))
        self._exhausted = not more
        self._buffer, self._base, self._at = self._buffer[self._at :] + more, self.offset, 0
        return bool(more)


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether more text could have mended it. A crash may leave zeros after the cut."""
    rest = error.doc[error.pos :].rstrip("\0 \t\r\n")
    return (
        error.msg.startswith("Unterminated string")
        or re.fullmatch(r"[-+.\w\\]{0,12}", rest) is not None
    )
