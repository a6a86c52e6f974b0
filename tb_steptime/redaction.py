"""Keeps the user's own text out of logs and reports, since any of it may be a secret.

Nothing here guesses what a secret looks like: each function keeps only what cannot be one. The
recorder applies `record` to all that it writes and the reader to all that it reads, so that older
logs show no more than new ones. It runs in the training process: Python 3.7, standard library.
"""

from __future__ import annotations

import io
import os
import re
from typing import Any, Callable, Iterator, Tuple

_Position = Tuple[int, int]  # a line, from 1, and a column
_LINE_END = 1 << 30

_OPENING = re.compile(r"""(\w*)("{3}|'{3}|"|')""")
_QUOTED = re.compile(r"""(?s)(?<!\w)[bfr]?['"].*""")
_URL = re.compile(r"(?s)([A-Za-z][\w+.-]+:[/\\]+)(.*)")  # `pathlib` leaves one slash of the two
_QUERY = re.compile(r"[?#;]")

_SIZE = r"(\d+(?:\.\d+)? ?(?:bytes|[KMGTPE]i?B))"
_OUT_OF_MEMORY = re.compile(
    r"(?i)out ?of ?memory|can't allocate memory|^\w*MemoryError|OOM when allocating"
)
_BYTE_COUNTS = [
    (words, re.compile(pattern))
    for words, pattern in (
        ("tried to allocate {}", rf"allocat(?:e|ing) {_SIZE}"),
        ("{} free", rf"{_SIZE} (?:is )?free"),
        ("{} total capacity", rf"total capacit?y of {_SIZE}|{_SIZE} total capacity"),
    )
]
_ERROR_NUMBER = re.compile(r"\w+: \[Errno (\d{1,3})\]")
_ERROR_IN_NOTICE = re.compile(r"(?s)\((\w+[:(].*)\)$")

_DTYPE = r"(?:torch\.)?(?:b?float|u?int|complex)\d+\w{0,8}|(?:torch\.)?bool|Float|Double|Half|Long"
_PLAIN_WORD = re.compile(
    rf"-?[\d.]+(?:e[-+]?\d+)?|-?inf|nan|None|[Tt]rue|[Ff]alse|absent|weak|unknown|string|{_DTYPE}"
)
_IDENTITY = re.compile(r"\w+ (?:at 0x|#)[\da-f]+")
_A_STRING, _ANOTHER_VALUE = "a string", "another value"


def source_lines(text: str) -> list[str]:
    """The lines of Python source, with every string literal emptied and every comment dropped.

    A line ends early where it stops being Python, since what follows may be anything.
    """
    lines = re.split(r"\r\n|\r|\n", text)
    for (row, column), (last, end), kept in reversed(list(_cuts(lines))):
        head, tail = lines[row - 1][:column] + kept, lines[last - 1][end:]
        if row == last:
            lines[row - 1] = head + tail
        else:
            lines[row - 1 : last] = [head, *[""] * (last - row - 1), tail]
    return [line.rstrip() for line in lines[: len(lines) - text.endswith(("\n", "\r"))]]


def _cuts(lines: list[str]) -> Iterator[tuple[_Position, _Position, str]]:
    """The stretches to remove, in order, each with what stands in its place."""
    import tokenize

    done, opened, before = (1, 0), [], "\n"
    try:
        for token in tokenize.generate_tokens(io.StringIO("\n".join(lines) + "\n").readline):
            kind, text = tokenize.tok_name[token.type], token.string
            if token.start < done or token.start[0] > len(lines):
                before = "\n"
                continue
            if kind.endswith("STRING_START"):  # from Python 3.12, an f-string has parts
                opened.append(token)
            elif kind.endswith("STRING_END"):
                first = opened.pop()
                if not opened:
                    yield first.start, token.end, first.string + text
            elif kind == "STRING" and not opened:
                prefix, quote = _OPENING.findall(text)[0]
                # Before Python 3.12, an f-string seems to end at a quote inside its braces.
                is_cut = "f" in prefix.lower() and text.count("{") > text.count("}")
                end = (token.end[0], _LINE_END) if is_cut else token.end
                yield token.start, end, prefix + 2 * quote
                done = end
            elif not opened and (kind == "COMMENT" or _is_foreign(kind, text, before)):
                done = token.start[0], _LINE_END
                yield token.start, done, ""
            if not opened:
                done, before = max(done, token.end), text if text.strip() else "\n"
    except (tokenize.TokenError, SyntaxError):
        if done[0] <= len(lines):
            yield done, (len(lines), _LINE_END), ""


def _is_foreign(kind: str, text: str, before: str) -> bool:
    """An unclosed quote, or a notebook's shell command or magic."""
    is_magic = text == "%" and before in ("\n", "=")
    return kind == "ERRORTOKEN" or text in ("!", "$", "?") or is_magic


def source_line(line: str) -> str:
    """Like `source_lines`, for a line whose surroundings are unknown."""
    if not re.search("""['"#!%$?]""", line):
        return line
    if line.count('"""') % 2 or line.count("'''") % 2:  # it may end a string, or begin one
        return ""
    return source_lines(line)[0]


def without_credentials(path: str) -> str:
    """A path or a URL, without a URL's user, password, query and fragment."""

    def bare(url: re.Match[str]) -> str:
        login, _, rest = url[2].rpartition("@")
        # Either the password has a "?", or the query has an "@": no part is certain to be the host.
        return url[1] + ("" if _QUERY.search(login) else _QUERY.split(rest)[0])

    return _URL.sub(bare, path)


def error(text: str) -> str:
    """Cuts "Type: message" down to the type, an error number, and sizes if memory ran out."""
    kind, number = re.split(r"\W", text)[0], _ERROR_NUMBER.match(text)
    if number:
        return f"{kind}: [Errno {number[1]}] {os.strerror(int(number[1]))}"
    if not _OUT_OF_MEMORY.search(text):
        return kind
    found = ((words, pattern.search(text)) for words, pattern in _BYTE_COUNTS)
    counts = [words.format(size[size.lastindex or 0]) for words, size in found if size]
    return ", ".join([f"{kind}: out of memory", *counts])


def value(text: str) -> str:
    """An argument's value, if it is made of numbers, flags, shapes and types."""
    if text == _A_STRING or _OPENING.match(text):
        return _A_STRING
    words = filter(None, re.split(r"[\s,()\[\]<>]+", text))
    is_plain = _IDENTITY.fullmatch(text) or all(map(_PLAIN_WORD.fullmatch, words))
    return text if is_plain else _ANOTHER_VALUE


def _changes(changes: list[dict[str, str]]) -> list[dict[str, str]]:
    return [
        _with(change, {"argument": source_line, "was": value, "now": value}) for change in changes
    ]


def _notice(text: str) -> str:
    return _ERROR_IN_NOTICE.sub(lambda found: f"({error(found[1])})", text)


_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_FIELD = re.compile(rb"([\x00-\x7f])(%s)" % _NUMBER)
_FILE_STAT, _DOWNLOAD = b"filename", b"LoadBufferFromGCS "


def _fields(data: bytes, inside: slice, number: int) -> Iterator[slice]:
    """Where a protobuf message of numbers, strings and messages has the values of one field."""
    field = _FIELD.match(data, inside.start, inside.stop)
    while field:
        tag, start = field[1][0], field.end()
        size = sum((byte & 127) << 7 * at for at, byte in enumerate(field[2])) if tag & 7 else 0
        end = min(start + size, inside.stop)
        if tag >> 3 == number:
            yield slice(start, end) if tag & 7 else slice(*field.span(2))
        field = _FIELD.match(data, end, inside.stop)


def _names(data: bytes, plane: slice, table: int) -> dict[bytes, slice]:
    """Where each name in one of an XPlane's tables lies, by its encoded id."""
    return {
        data[key]: name
        for entry in _fields(data, plane, table)
        for key in _fields(data, entry, 1)
        for value in _fields(data, entry, 2)
        for name in _fields(data, value, 2)
    }


def profile(data: bytes) -> bytes:
    """One of TensorFlow's XPlanes, with spaces over the paths of the data files that it read."""
    if b"\x12\x08" + _FILE_STAT not in data and _DOWNLOAD not in data:
        return data
    kept = bytearray(data)
    for plane in _fields(data, slice(0, len(data)), 1):
        events, stats = _names(data, plane, 4), _names(data, plane, 5)
        paths = [
            slice(name.start + len(_DOWNLOAD), name.stop)
            for name in events.values()
            if data[name].startswith(_DOWNLOAD)
        ]
        for key in (key for key, name in stats.items() if data[name] == _FILE_STAT):
            # A stat's text is itself an entry in the table of stats, to which the stat refers.
            stat = re.compile(rb"(?s)\x22.\x08%s\x38(%s)" % (re.escape(key), _NUMBER))
            texts = set(stat.findall(data, plane.start, plane.stop))
            paths += [stats[text] for text in texts & stats.keys()]
        for path in paths:
            kept[path] = b" " * (path.stop - path.start)
    return bytes(kept)


RULES: dict[str, dict[str, Callable[[Any], Any]]] = {
    "source": {"lines": lambda lines: {where: source_line(lines[where]) for where in lines}},
    "crash": {"error": error},
    "notice": {"text": _notice},
    "graph_break": {"reason": lambda text: _QUOTED.sub("", text).strip()},
    "compile": {"changed": _changes},
    "save_begin": {"path": without_credentials},
    "save_end": {"path": without_credentials, "error": error},
    "save_done": {"error": error},
}
"""For each type of record, the keys that may hold the user's text, and what is kept of each."""


def _with(keys: dict[str, Any], rules: dict[str, Callable[[Any], Any]]) -> dict[str, Any]:
    return {**keys, **{key: keep(keys[key]) for key, keep in rules.items() if keys.get(key)}}


def record(keys: dict[str, Any]) -> dict[str, Any]:
    """One of the recorder's records, without the user's text."""
    return _with(keys, RULES[keys["type"]]) if keys["type"] in RULES else keys
