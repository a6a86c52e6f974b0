"""A unified diff that `git apply` and `patch -p1` accept."""

from __future__ import annotations

import difflib
import io
import os
import re


def unified(path: str, before: bytes, after: bytes) -> bytes:
    """Omits the `diff --git` line, so that Git resolves the path from the current directory."""
    source, target = (_quoted(os.fsencode(f"{side}/{path}")) for side in "ab")
    old, new = (io.BytesIO(data).readlines() for data in (before, after))
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, source, target)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f"\\\x7f]', lambda found: b"\\%03o" % found[0][0], name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" * (b" " in name)


def changed_lines(path: str, texts: tuple[str, str], shown: tuple[list[str], list[str]]) -> str:
    """The lines that differ between two texts, taken from `shown`, which has the same lines."""
    old, new = (re.split(r"\r\n|\r|\n", text) for text in texts)
    found = []
    for tag, start, end, first, last in difflib.SequenceMatcher(
        None, old, new, False
    ).get_opcodes():
        if tag != "equal":
            found.append(f"@@ {path}:{start + 1} @@")
            found += [f"-{line}" for line in shown[0][start:end]]
            found += [f"+{line}" for line in shown[1][first:last]]
    return "".join(f"{line}\n" for line in found)
