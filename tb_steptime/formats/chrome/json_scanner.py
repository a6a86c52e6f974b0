"""Scans a JSON file of any size one window at a time, up to its end or to where it was cut off."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Raw

from ...errors import InputError
from ..io.content import mended
from ..io.reading import Reading
from .events import Event, parse
from .extent import extent
from .strict_json import to_strict

WINDOW = 1 << 19
"""With a larger one, the events no longer fit the processor's cache.

It is parsed whole, so it must also be too small for an event over the lowest limit.
"""
_BLANK = re.compile(rb"(?:[\s\0\x1a]+|" + codecs.BOM_UTF8 + rb")+")
_SEPARATOR = re.compile(r"[\s,]*")
_BETWEEN_EVENTS = re.compile(rb"(?s).*(\})\s*,\s*\{")
_END_OF_EVENTS = re.compile(rb'(?s).*(\})\s*\]\s*(?:,\s*"|\}\s*$|$)')
_ZEROS = "\0" * 4
"""The sign of a lost disk block. Inside a string it would parse as text, and join two events."""
_NEARBY = 1 << 12
_scan = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


class CutOff(Exception):
    """The file ends inside a value."""


class Stretch(NamedTuple):
    """Some events, and where they are in the file."""

    events: list[Event]
    offset: int
    size: int


class Scanner:
    """Its methods raise `CutOff`, or an `InputError` that says where the file is damaged."""

    def __init__(self, stream: BinaryIO, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self.offset = 0

    def peek(self) -> bytes:
        """The next byte that isn't blank; empty at the end."""
        while blank := _BLANK.match(ahead := self._read(self.offset, _NEARBY)):
            self.offset += blank.end()
        return ahead[:1]

    def take(self, symbol: bytes) -> bool:
        found = self.peek() == symbol
        self.offset += found
        return found

    def expect(self, symbol: bytes) -> None:
        if not self.take(symbol):
            raise self.invalid(f"expected {symbol.decode()}") if self.peek() else CutOff

    def invalid(self, reason: str, further: int = 0) -> InputError:
        return self._reading.error(f"invalid JSON at byte {self.offset + further:,}: {reason}")

    def value(self) -> bytes:
        """The next whole value, as strict JSON."""
        self.peek()
        wanted, most = _NEARBY, self._reading.limits.record_bytes
        while True:
            window = self._read(self.offset, wanted)
            complete = len(window) < wanted
            try:
                end = _scan(window.decode("latin-1"))[1]
                if (zeros := window.find(_ZEROS.encode(), 0, end)) >= 0:
                    raise self.invalid("a block of zeros", zeros)
                if end < len(window) or complete:  # a number may continue past the window
                    self._reading.check_size(end, "a JSON value")
                    self.offset += end
                    return to_strict(mended(window[:end]))
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise self.invalid(error.msg.lower(), error.pos) from None
                if complete:
                    raise CutOff from None
            if wanted < WINDOW:
                wanted *= 4
            else:  # measured first, so that one over the limit is never held in memory
                size = max(extent(self._stream, self.offset, most), wanted)
                self._reading.check_size(size, "a JSON value")
                wanted = max(size + _NEARBY, 2 * wanted)

    def document(self, header: dict[str, Raw]) -> Iterator[Stretch]:
        """The events of the next array or object. An object's other keys go into `header`."""
        start = self.offset
        if self.take(b"["):
            yield from self._stretches()
            return
        self.expect(b"{")
        has_events = False
        while not self.take(b"}"):
            if self.peek() not in (b'"', b""):
                raise self.invalid("expected a key")
            key = msgspec.json.decode(self.value())
            self.expect(b":")
            if key == "traceEvents" and self.take(b"["):
                has_events = True
                yield from self._stretches()
            else:
                header[key] = Raw(msgspec.json.format(self.value(), indent=-1))
            self.take(b",")
        if not has_events:
            where = f" at byte {start:,}" if start > len(codecs.BOM_UTF8) else ""
            raise self._reading.error(f"is JSON, but has no traceEvents array{where}")

    def _stretches(self) -> Iterator[Stretch]:
        """Yields the event array, after its `[`."""
        while True:
            end = self.offset
            while self.take(b","):
                pass
            if self.take(b"]"):
                return
            if not self.peek():
                raise CutOff
            offset = self.offset
            if offset - end > 32 and 0 in self._read(end, min(offset - end, WINDOW)):
                raise self.invalid("a block of zeros", end - offset)
            window = self._read(offset, WINDOW)
            try:
                events, size = self._guess_cut(window) or self._find_cut(window)
            except msgspec.DecodeError as error:
                reason = str(error).partition(" - at ")[0]
                raise self._reading.error(f"bad trace event at byte {offset:,}: {reason}") from None
            self.offset = offset + size
            yield Stretch(events, offset, size)

    def _read(self, start: int, size: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(size)

    def _guess_cut(self, window: bytes) -> tuple[list[Event], int] | None:
        """Cuts a window at its last `},{`, and the last window at the end of its array.

        These may also occur inside an event. Only parsing tells.
        """
        pattern = _END_OF_EVENTS if len(window) < WINDOW else _BETWEEN_EVENTS
        if found := pattern.match(window):
            with suppress(msgspec.DecodeError):
                return parse(window, found.end(1)), found.end(1)
        return None

    def _find_cut(self, window: bytes) -> tuple[list[Event], int]:
        """Finds the cut by scanning event by event.

        In Latin-1, character and byte offsets match.
        """
        text = window.decode("latin-1").partition(_ZEROS)[0]
        ends, at = [], 0
        while text[at : at + 1] == "{":
            try:
                ends.append(_scan(text, at)[1])
            except json.JSONDecodeError:
                break
            separator = _SEPARATOR.match(text, ends[-1])
            if not separator or separator[0].count(",") != 1:
                break
            at = separator.end()
        while ends:
            try:
                return parse(window, ends[-1], lenient=True), ends[-1]
            except msgspec.DecodeError:  # bisect, until the bad event is the first
                del ends[len(ends) // 2 :]
        start = self.offset  # an event larger than the window, or damage that `value` reports
        return parse(self.value()), self.offset - start


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether the error is only due to truncated input. A crash may leave zeros after the cut."""
    rest = error.doc[error.pos :].rstrip("\0 \t\r\n")
    return (
        error.msg.startswith("Unterminated string")
        or re.fullmatch(r"[-+.\w\\]{0,12}", rest) is not None
    )
