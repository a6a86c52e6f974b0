"""The options that the user's code has set, and on which line: the facts that a fix needs.

They outlive a recording, since a model may be set up before one begins.
"""

from __future__ import annotations

import os
import re
from typing import Callable

from ..base import frames
from ..base.model import Record
from ..log.journal import Journal
from ..session import Notes
from .frames_like_importlib_bootstrap import Call, Running

_MOST, _MOST_FOR_A_LINE = 2000, 8

_options: list[Record] = []
_lasting: list[tuple[str, Record]] = []
_seen: dict[tuple[str, str | None], list[Record]] = {}


def plain(value: object) -> object:
    """Keeps an integer, a flag or a short word. Anything else may be private or large."""
    if isinstance(value, str):
        return value if re.fullmatch(r"[A-Za-z_]\w{0,22}", value) else None
    if isinstance(value, bool):
        return value
    is_whole = hasattr(value, "__index__") and not getattr(value, "shape", ())
    return int(value) if is_whole and not hasattr(value, "graph") else None  # type: ignore[call-overload]


def note_option(name: str, where: str | None = None, **values: object) -> None:
    """Records an option, once for each line and set of values."""
    where = where or frames.where()
    known = _seen.setdefault((name, where), [])
    if values not in known and len(known) < _MOST_FOR_A_LINE and len(_options) < _MOST:
        known.append(values)
        _options.append({"name": name, "where": where, "values": values})
        remember("option", **_options[-1])


def note_threads(count: object) -> None:
    """Records that the calling line has set how many threads ops use."""
    note_option("threads", count=plain(count), by_user=frames.is_users_call())


def note_default_threads(count: int | None, *variables: str) -> None:
    """Records how many threads ops use, if no line has set that. One of `variables` may have."""
    if count not in option_values("threads", "count"):
        values = {"count": count, "variable": next(filter(os.environ.get, variables), None)}
        _options.append({"name": "threads", "where": None, "values": values})
        remember("option", **_options[-1])


def remember(type: str, **keys: object) -> None:
    """Puts a record into the log of every recording, now or to come."""
    _lasting.append((type, keys))


def noting(
    name: str, *wanted: str, more: Callable[[Record, Record], Record] = lambda held, values: {}
) -> Callable[[Call], Running]:
    """Makes a hook that records an object's `wanted` attributes once its method has returned.

    `more` adds facts, given all the attributes and the wanted ones.
    """

    def hook(call: Call) -> Running:
        yield
        held = vars(call.args[0])
        values = {key: held.get(key, held.get(f"_{key}")) for key in wanted}
        facts = {key: plain(getattr(one, "_value_", one)) for key, one in values.items()}  # enums
        note_option(name, None, of=type(call.args[0]).__name__, **facts, **more(held, values))

    return hook


def option_values(name: str, key: str) -> list[object]:
    return [option["values"].get(key) for option in _options if option["name"] == name]


class Reporter(Notes):
    _written = 0

    def report(self, log: Journal, final: bool) -> None:
        for type, keys in _lasting[self._written :]:
            self._written += 1
            log.write(type, **keys)
