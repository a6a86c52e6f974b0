"""A file's content as its producer wrote it: unpacked, and as UTF-8 if it is text."""

from __future__ import annotations

import codecs
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

from .files import open_binary
from .reading import Reading

GZIP = b"\x1f\x8b"
_CHUNK = 1 << 20


def peek(stream: BinaryIO, size: int) -> bytes:
    """About the first `size` bytes of the content."""
    stream.seek(0)
    head = stream.read(size)
    if head.startswith(GZIP):
        try:
            head = zlib.decompressobj(31).decompress(head, size)
        except zlib.error:
            return head
    return head


def as_text(head: bytes) -> bytes:
    """The start of a text file, as UTF-8."""
    return head.decode(json.detect_encoding(head), errors="replace").encode()


@contextmanager
def open_content(reading: Reading, is_text: bool) -> Iterator[BinaryIO]:
    """Opens the content as a seekable stream. Converted content goes through a temporary file."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_binary(reading.source.path))
        if _start(stream).startswith(GZIP):
            stream = _spool(stack, _gunzip(stream, reading))
        if is_text and not (encoding := json.detect_encoding(_start(stream))).startswith("utf-8"):
            texts = codecs.iterdecode(_chunks(stream), encoding, errors="replace")
            stream = _spool(stack, (text.encode() for text in texts))
        yield stream


def read_whole(stream: BinaryIO, reading: Reading) -> bytes:
    reading.check_size(stream.seek(0, 2), "the file")
    stream.seek(0)
    return stream.read()


def mended(text: bytes) -> bytes:
    """Replaces bytes that are not UTF-8 by U+FFFD, and leaves the rest as it is."""
    return text.decode(errors="replace").encode()


def _start(stream: BinaryIO) -> bytes:
    head = stream.read(8)
    stream.seek(0)
    return head


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(_CHUNK), b"")


def _spool(stack: ExitStack, chunks: Iterable[bytes]) -> BinaryIO:
    from tempfile import SpooledTemporaryFile

    spool = stack.enter_context(SpooledTemporaryFile(16 << 20))  # noqa: SIM115
    for chunk in chunks:
        spool.write(chunk)
    spool.seek(0)
    return cast(BinaryIO, spool)


def _gunzip(stream: BinaryIO, reading: Reading) -> Iterator[bytes]:
    """Gives all the data before a cut. `read` would drop its last chunk, and so does isal."""
    try:
        with gzip.open(stream) as unpacked:
            while chunk := unpacked.read1(_CHUNK):
                reading.limits.check_ratio(reading.source.path, unpacked.tell(), stream.tell())
                yield chunk
    except EOFError:
        reading.warn(f"the gzip data is cut off at byte {stream.tell():,}")
    except (gzip.BadGzipFile, zlib.error) as error:
        raise reading.error(f"damaged gzip data ({error})") from None
