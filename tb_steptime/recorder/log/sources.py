"""The hashes of the user's files, and the text of the lines that took time."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import threading
import time
from importlib.util import decode_source
from typing import Iterator

from ... import redaction
from ..base import frames
from ..base.guard import guarded
from .journal import Journal

_MOST_BYTES = 4 << 20
_MOST_CHARACTERS = 200
_HEADER = re.compile(r"\s*(for|while|if|elif|else)\b")


class Sources:
    """Reads each file once, soon after it is first seen, so later edits don't affect the log."""

    def __init__(self, journal: Journal, keeps_text: bool) -> None:
        self._journal, self._keeps_text = journal, keeps_text
        self._texts: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}  # redacted once a line of the file is wanted
        self._wanted: set[str] = set()
        self._told: set[str] = set()
        self._lock = threading.RLock()

    def want(self, where: str | None) -> None:
        if where and self._keeps_text and where not in self._told:
            self._wanted.add(where)

    def lines(self, file: str) -> list[str]:
        """A file's lines, without the user's text. There are none until it has been read."""
        with self._lock:
            if file in self._texts and file not in self._lines:
                self._lines[file] = redaction.source_lines(self._texts[file])
            return self._lines.get(file, [])

    def blocks(self, file: str, line: int) -> Iterator[tuple[str, int, str]]:
        """The keyword, line and text of each loop and branch around a line, within its function."""
        depth, lines = sys.maxsize, self.lines(file)[:line]
        for number, text in zip(range(line, 0, -1), reversed(lines)):
            indent = len(text) - len(text.lstrip())
            if text.strip() and indent < depth and not text.lstrip().startswith((")", "]")):
                depth, header = indent, _HEADER.match(text)
                if text.lstrip().startswith(("def ", "async def ")):
                    return
                if header:
                    yield header.group(1), number, text
                if not depth:
                    return

    def flush(self) -> None:
        with self._lock:
            self._flush()

    def _flush(self) -> None:
        hashes = {
            file: self._read(file, path)
            for file, path in frames.user_files.copy().items()
            if file not in self._texts
        }
        lines: dict[str, str] = {}
        while self._wanted:
            where = self._wanted.pop()
            self._told.add(where)
            file, _, number = where.rpartition(":")
            at = int(number) if number.isdigit() else 0
            for text in self.lines(file)[at - 1 : at]:
                lines[where] = text.strip()[:_MOST_CHARACTERS]
        if hashes or lines:
            self._journal.write("source", hashes=hashes, lines=lines)

    def _read(self, file: str, path: str) -> str | None:
        """Reads a file and returns its hash, or None if it has changed since the process began."""
        self._texts[file] = ""
        cell = getattr(sys.modules.get("linecache"), "cache", {}).get(path, ())
        if len(cell) == 4 and cell[1] is None:  # a notebook cell, which is not on disk
            self._texts[file] = "".join(cell[2])
            return None
        with guarded(OSError, ValueError, SyntaxError):
            status = os.stat(path)
            is_as_it_ran = not frames.LOADED < status.st_mtime <= time.time()
            if is_as_it_ran and os.path.isfile(path) and status.st_size <= _MOST_BYTES:
                with open(path, "rb") as stream:
                    data = stream.read()
                self._texts[file] = decode_source(data)
                return hashlib.sha256(data).hexdigest()
        return None
