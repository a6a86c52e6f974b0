"""Scans a JSON file of any size one window at a time, skipping damage and tolerating truncation."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Raw

from ..columns.threads import ahead
from ..io.content import mended
from ..io.reading import Reading
from .batch import Batch
from .damage import Damage, Hole
from .events import decode_events
from .extent import extent
from .parsing import parse
from .strict_json import to_strict

WINDOW = 2 << 20
_BLANK = re.compile(rb"(?:[\s\0\x1a]+|" + codecs.BOM_UTF8 + rb")*")
_SEPARATOR = re.compile(r"[\s,]*")
_BETWEEN_EVENTS = re.compile(rb"\}\s*,\s*\{")
_OBJECT = re.compile(rb'\{\s{0,99}"')
_END_OF_EVENTS = re.compile(rb'\}\s*(\])\s*(,\s*"|\}\s*$|$)')
_ZEROS = "\0" * 4
"""The sign of a lost disk block. Inside a string it would parse as text, and join two events."""
_NEARBY = 1 << 12
_LEAST_READ = 1 << 15
_scan = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


class CutOff(Exception):
    """The file ends inside a value."""


class Invalid(Exception):
    """The next input cannot be parsed. The message says where and why."""


class Stretch(NamedTuple):
    """Some events, and where they are in the file."""

    batch: Batch
    offset: int
    size: int


class _Guess(NamedTuple):
    """A window that probably starts with `size` bytes of whole events."""

    window: bytes
    offset: int
    size: int

    def check(self) -> Stretch | None:
        try:
            return Stretch(parse(self.window, 0, self.size), self.offset, self.size)
        except msgspec.DecodeError:
            return None


class Scanner:
    def __init__(self, stream: BinaryIO, reading: Reading, at_once: int = 0) -> None:
        """The first `at_once` bytes are tried as one window."""
        self._stream, self._reading = stream, reading
        self._buffer = b""
        self._base = 0  # the file offset of the buffer
        self._at = 0
        self._exhausted = False
        # A window is parsed whole, so it must be too small for an event over the limit.
        self._at_once = at_once if at_once < reading.limits.record_bytes else 0
        self._widest = min(WINDOW, reading.limits.record_bytes)
        self._window = self._widest  # small after damage, which tends to recur
        self._sound_until, self._in_events = 0, False
        self.damage = Damage()

    @property
    def offset(self) -> int:
        return self._base + self._at

    def peek(self) -> bytes:
        """The next byte that isn't blank; empty at the end."""
        while True:
            blank = _BLANK.match(self._buffer, self._at)
            self._at = blank.end() if blank else self._at
            if len(self._buffer) - self._at > 3 or not self._fill(_LEAST_READ):
                return self._buffer[self._at : self._at + 1]

    def take(self, symbol: bytes) -> bool:
        found = self.peek() == symbol
        self._at += found
        return found

    def expect(self, symbol: bytes) -> None:
        if not self.take(symbol):
            raise self.invalid(f"expected {symbol.decode()}") if self.peek() else CutOff

    def invalid(self, reason: str, further: int = 0) -> Exception:
        return Invalid(f"invalid JSON at byte {self.offset + further:,}: {reason}")

    def value(self) -> bytes:
        """The next whole value, as strict JSON."""
        self.peek()
        wanted, most = 1 << 12, self._reading.limits.record_bytes
        while True:
            self._fill(wanted)
            window = self._buffer[self._at : self._at + wanted]
            complete = len(window) < wanted
            try:
                end = _scan(window.decode("latin-1"))[1]
                if (zeros := window.find(_ZEROS.encode(), 0, end)) >= 0:
                    raise self.invalid("a block of zeros", zeros)
                if end < len(window) or complete:  # a number may continue past the window
                    self._reading.check_size(end, "a JSON value")
                    self._at += end
                    return to_strict(mended(window[:end]))
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise self.invalid(error.msg.lower(), error.pos) from None
                if complete:
                    raise CutOff from None
            if wanted < self._widest:
                wanted *= 4
            else:  # measured first, so that one over the limit is never held in memory
                size = max(extent(self._stream, self.offset, most), wanted)
                self._reading.check_size(size, "a JSON value")
                wanted = max(size + _NEARBY, 2 * wanted)

    def document(self, header: dict[str, Raw]) -> Iterator[Stretch]:
        """The events of the next array or object. An object's other keys go into `header`."""
        self._sound_until = self.offset
        if self.take(b"["):
            yield from self._batches()
            return
        self.expect(b"{")
        if not (yield from self._members(header)):
            if self.damage.holes:
                raise self.invalid("expected traceEvents")
            raise self._reading.error("is JSON, but has no traceEvents array")

    def rest_of_document(self, header: dict[str, Raw], opening: bytes) -> Iterator[Stretch]:
        """Continues reading the current document after `skip_damage`."""
        yield from self._batches()
        if opening == b"{" or self.peek() in (b",", b"}"):
            self.take(b",")
            yield from self._members(header)

    def _members(self, header: dict[str, Raw]) -> Generator[Stretch, None, bool]:
        """Reads an object's members, and returns whether `traceEvents` was among them."""
        found = False
        while not self.take(b"}"):
            if self.peek() not in (b'"', b""):
                raise self.invalid("expected a key")
            key = msgspec.json.decode(self.value())
            self.expect(b":")
            if key == "traceEvents" and self.take(b"["):
                found = True
                yield from self._batches()
            else:
                header[key] = Raw(msgspec.json.format(self.value(), indent=-1))
            self.take(b",")
        return found

    def _batches(self) -> Iterator[Stretch]:
        """Yields the rest of the event array, after its `[` or after skipped damage."""
        self._in_events = True
        while True:
            self._sound_until = self.offset
            while self.take(b","):
                pass
            if self.take(b"]"):
                self._in_events = False
                return
            if not self.peek():
                raise CutOff
            offset = self.offset
            if offset - self._sound_until > 32 and self._read(self._sound_until, offset).count(0):
                raise self.invalid("a block of zeros")
            if self._window == self._widest and (yield from self._guessed_stretches()):
                continue
            self._fill(self._window)
            window = self._buffer[self._at : self._at + self._window]
            try:
                batch, size = self._find_cut(window)
            except msgspec.DecodeError as error:
                reason = str(error).partition(" - at ")[0]
                raise Invalid(f"bad trace event after byte {offset:,}: {reason}") from None
            self._at, self._window = offset + size - self._base, min(2 * self._window, self._widest)
            yield Stretch(batch, offset, size)

    def skip_damage(self) -> bool:
        """Moves to the next intact event or the array's end. Returns False if it finds neither."""
        start = self._sound_until
        self._seek(start)
        while self._to_next_object():
            offset = self.offset
            with suppress(Invalid, CutOff, msgspec.DecodeError):
                if offset > start and decode_events(b"[%s]" % self.value())[0].ph:
                    self._skip(start, offset)
                    return True
            self._seek(offset + 1)
        size = self._base + len(self._buffer)
        tail = max(start, size - WINDOW)
        ending = _END_OF_EVENTS.search(self._read(tail, size))
        self._skip(start, tail + ending.start(1) if ending else size)
        return ending is not None

    def _to_next_object(self) -> bool:
        while not (found := _OBJECT.search(self._buffer, self._at)):
            self._at = max(self._at, len(self._buffer) - 128)
            if not self._fill(WINDOW):
                return False
        self._at = found.start()
        return True

    def _skip(self, start: int, end: int) -> None:
        remnants = self._read(start, min(end, start + WINDOW)).count(b'"ph"')
        self.damage.holes.append(Hole(start, end - start, max(remnants, self._in_events)))
        self._seek(end)
        self._window = min(_NEARBY, WINDOW)

    def _seek(self, offset: int) -> None:
        if not self._base <= offset <= self._base + len(self._buffer):
            self._buffer, self._base, self._exhausted = b"", offset, False
        self._at = offset - self._base

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(min(end - start, WINDOW))

    def _guessed_stretches(self) -> Generator[Stretch, None, bool]:
        """Yields windows until a guess proves wrong. Returns whether there were any."""
        start = self.offset
        with closing(ahead(_Guess.check, self._guesses(), self._reading.threads)) as checked:
            for stretch in checked:
                if stretch is None:
                    break
                self._sound_until = stretch.offset
                self._seek(stretch.offset + stretch.size)
                yield stretch
        return self.offset > start

    def _guesses(self) -> Iterator[_Guess]:
        """Cuts each window at its last `},{`, and the last window at the end of its array.

        These may also occur inside an event. Only parsing tells, which other threads can do.
        """
        offset = self.offset
        while True:
            wanted, self._at_once = max(self._widest, self._at_once + 1), 0
            self._stream.seek(offset)
            window = self._stream.read(wanted)
            pattern = _END_OF_EVENTS if len(window) < wanted else _BETWEEN_EVENTS
            cuts = list(pattern.finditer(window, max(0, len(window) - (1 << 15))))
            if not cuts or (0 in window and _ZEROS.encode() in window):
                return
            yield _Guess(window, offset, cuts[-1].start() + 1)
            if pattern is _END_OF_EVENTS:
                return
            offset += cuts[-1].end() - 1

    def _find_cut(self, window: bytes) -> tuple[Batch, int]:
        """Finds the cut by scanning event by event.

        In Latin-1, character and byte offsets match.
        """
        text = window.decode("latin-1").partition(_ZEROS)[0]
        ends, at = [0], 0
        while text[at : at + 1] == "{":
            try:
                ends.append(_scan(text, at)[1])
            except json.JSONDecodeError:
                break
            separator = _SEPARATOR.match(text, ends[-1])
            if not separator or separator[0].count(",") != 1:
                break
            at = separator.end()
        while ends[1:]:
            try:
                batch = parse(window[: ends[-1]], lenient=True)
            except msgspec.DecodeError:  # bisect to find the bad event
                del ends[(len(ends) + 1) // 2 :]
                continue
            self.damage.note_intact(after - before for before, after in pairwise(ends))
            return batch, ends[-1]
        start = self.offset  # an event larger than the window, or damage that `value` reports
        return parse(self.value()), self.offset - start

    def _fill(self, wanted: int) -> bool:
        """Reads until `wanted` bytes are buffered ahead. Returns whether anything was read."""
        missing = wanted - (len(self._buffer) - self._at)
        if missing <= 0 or self._exhausted:
            return False
        self._stream.seek(self._base + len(self._buffer))
        more = self._stream.read(max(missing, _LEAST_READ))
        self._exhausted = not more
        self._buffer, self._base, self._at = self._buffer[self._at :] + more, self.offset, 0
        return bool(more)


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether the error is only due to truncated input. A crash may leave zeros after the cut."""
    rest = error.doc[error.pos :].rstrip("\0 \t\r\n")
    return (
        error.msg.startswith("Unterminated string")
        or re.fullmatch(r"[-+.\w\\]{0,12}", rest) is not None
    )
