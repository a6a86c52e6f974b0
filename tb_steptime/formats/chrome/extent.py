"""Measures a JSON value in constant memory, without parsing it."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

_CHUNK = 1 << 20
_DEEPER = np.zeros(256, np.int8)
_DEEPER[list(b"[{")], _DEEPER[list(b"]}")] = 1, -1


def extent(stream: BinaryIO, start: int, most: int) -> int:
    """The size of the string, array or object at `start`. Gives up soon after `most` bytes."""
    stream.seek(start)
    size, depth, is_quoted, escape = 0, 0, False, b""
    while size <= most and (chunk := stream.read(_CHUNK)):
        text = escape + chunk
        if b"\\" in text:
            text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        text, escape = text[len(escape) :], b"\\" * text.endswith(b"\\")
        if not is_quoted or b'"' in text:
            codes = np.frombuffer(text, np.uint8)
            quoted = np.logical_xor.accumulate(codes == ord('"')) ^ is_quoted
            depths = depth + np.cumsum(_DEEPER[codes] * ~quoted)
            if len(ends := np.flatnonzero((depths <= 0) & ~quoted)):
                return size + int(ends[0]) + 1
            depth, is_quoted = int(depths[-1]), bool(quoted[-1])
        size += len(chunk)
    return size
