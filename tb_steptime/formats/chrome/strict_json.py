"""Turning nearly-JSON into JSON, leaving every number and string that was valid as it is."""

from __future__ import annotations

import re

_TOKEN = rb'"(?:[^"\\]|\\.)*"|NaN|-?Infinity'


def to_strict(text: bytes) -> bytes:
    """Quotes NaN and Infinity, and escapes control characters and lone surrogates in strings."""
    return re.sub(_TOKEN, _mend, text, flags=re.DOTALL)


def _mend(token: re.Match[bytes]) -> bytes:
    import json

    text = token[0]
    if not text.startswith(b'"'):
        return b'"%s"' % text
    if not re.search(rb"[\x00-\x1f]|\\u[dD]", text):
        return text
    try:
        string = json.loads(text, strict=False)
    except ValueError:
        return text
    return json.dumps(string.encode(errors="replace").decode()).encode()
